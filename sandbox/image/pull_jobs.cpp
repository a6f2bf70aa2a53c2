#include "sandbox/image/pull_jobs.hpp"

#include <boost/json/value_from.hpp>
#include <numeric>

#include "core/base/digest.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "sandbox/git/git_jobs.hpp"
#include "sandbox/image/logins.hpp"

namespace entomb {
namespace {

// Go's programs pass a proxy by for "localhost" and for loopback addresses, but not for this spelling.
std::string name_for_proxy(const Target& registry) { return formatted("LOCALHOST:{}", registry.port); }

bool is_on_loopback(const ImageRef& image) {
  const std::optional<Target> registry = image.kind == ImageRef::Kind::registry ? image.registry() : std::nullopt;
  return registry && registry->is_loopback();
}

// As the helper names it.
ImageRef source_of(const Request& parent) {
  ImageRef image = ImageRef::parse(parent.image);
  if (image.kind != ImageRef::Kind::registry) return {image.kind, "/source", image.tag};
  if (const auto registry = image.registry(); registry && registry->is_loopback())
    image.place.replace(0, image.place.find('/'), name_for_proxy(*registry));
  if (const size_t digest = image.tag.find('@'); digest != std::string::npos) image.tag.erase(0, digest);
  return image;
}

std::string logins_for(const ImageRef& source, const Credential& credential) {
  if (credential.secret.empty()) return "{}";
  const std::string_view host =
      source.registry() ? std::string_view(source.place).substr(0, source.place.find('/')) : usual_registry;
  const json::object login{{"auth", to_base64(credential.user + ":" + credential.secret)}};
  return json_text(json::object{{"auths", json::object{{host, login}}}});
}

HelperJob job_with_skopeo(const LayerWork& work, const char* task, json::object order, const FetchAccess& access,
                          const std::string& draft, Size most) {
  const ImageRef image = ImageRef::parse(work.parent.image);
  const ImageRef source = source_of(work.parent);
  order["source"] = source.text();
  // As in Docker, a registry on the loopback needs no certificate.
  order["verifies"] = !is_on_loopback(image);
  HelperJob job = work.job(task, std::move(order), draft, most);
  Request& request = job.request;
  request.standard_input = Bytes{logins_for(source, access.credential)};
  if (image.kind != ImageRef::Kind::registry) {
    job.attachments.push_back({.field = "image", .from = image.place, .to = "/source", .use = HostAccess::Use::image});
    return job;
  }
  request.env["no_proxy"] = request.env["NO_PROXY"] = "";
  request.network = access.network;
  request.limits.connections = fetch_connections;
  request.limits.traffic = work.parent.limits.traffic;
  return job;
}

Error explain_pull(const JobResult& helper, const HelperAnswer& answer, const Credential& credential) {
  if (helper.hit("traffic"))
    return make_error(ErrorCode::system, "it is larger than limits.traffic").with_fix("raise that");
  const Error error = failure_of(helper, answer);
  const auto says = [&](const char* words) { return error.message.find(words) != std::string::npos; };
  if (says("does not match provided manifest digest"))
    return make_error(ErrorCode::system, "the registry has sent another image");
  for (const NetworkUse& use : helper.network) {
    if (use.reason.empty() || !error.is(ErrorCode::system)) continue;
    return make_error(ErrorCode::system, "the pull {} {}: {}", use.allowed ? "failed to reach" : "may not reach",
                      printable(credential.conceal_in(use.target)), printable(credential.conceal_in(use.reason)))
        .with_fix(use.unlisted_address ? "name that address with --image-address" : "");
  }
  const bool wants_login = says("authentication required") || says("unauthorized");
  return wants_login ? error.with_fix("log in with skopeo login, or give a file with USER:SECRET as --image-credential")
                     : error;
}

}  // namespace

Result<FetchAccess> FetchAccess::find(const Request& parent, const HostAccess& access, bool uses_logins) {
  const ImageRef image = ImageRef::parse(parent.image);
  FetchAccess found;
  if (image.kind != ImageRef::Kind::registry) return found;
  if (const auto registry = image.registry()) {
    found.network = network_for(*registry, parent.image_addresses, parent.network);
    if (registry->is_loopback()) {
      const Target local = Target::parse(name_for_proxy(*registry)).value();
      found.network = network_for(local, {registry->address ? registry->host : "127.0.0.1"}, {});
    }
  }
  found.network.allow.emplace_back(AllowList::any_public_name);
  if (!parent.image_credential.empty()) {
    ENTOMB_LET(found.credential, read_credential(parent.image_credential, access));
  } else if (uses_logins) {
    ENTOMB_LET(found.credential, find_login(image));
  }
  return found;
}

Result<PullPlan> PullPlan::make(const Request& parent, const HostAccess& access, const JobIdentity& identity,
                                ImageConfig config, TreeStore& store) {
  // A quarter of the depth is left for what is saved on top.
  ENTOMB_LET(const bool can_stack, store.can_stack_layers());
  const size_t archives = config.layers.size();
  const size_t depth = std::clamp<size_t>(archives, 1, can_stack ? Tree::most_layers / 4 * 3 : 1);
  PullPlan plan{.counts = std::vector<size_t>(depth, 1)};
  plan.counts.back() = archives - (depth - 1);

  // With other ids, or with none, the same archives make other files.
  std::string key = formatted("{} {}", identity.first_uid, can_stack ? "" : config.cwd);
  for (auto next = config.layers.begin(); const size_t count : plan.counts) {
    for (const auto end = next + static_cast<ptrdiff_t>(count); next != end; ++next) key = digest_of(key + " " + *next);
    plan.keys.push_back(key = digest_of("pulled " + key));
  }
  if (can_stack) plan.keys.push_back(digest_of(formatted("folder {} {}", key, config.cwd)));
  plan.config = std::move(config);

  const auto may_use = [&](const TreeStore::Listed& image) {
    return image.source == parent.image || access.grants_stored_image(image.name) ||
           (!image.source.empty() && access.grants_stored_image(image.source));
  };
  for (plan.kept = depth; plan.kept > 0; --plan.kept) {
    ENTOMB_LET(plan.known, store.find_with_layer(parent.principal, plan.keys[plan.kept - 1], may_use));
    if (plan.known) break;
  }
  return plan;
}

HelperJob config_job(const LayerWork& work, const FetchAccess& access, const std::string& draft, Size most) {
  return job_with_skopeo(work, "config", {}, access, draft, most);
}

Result<ImageConfig> read_config_answer(const JobResult& helper, const Credential& credential) {
  const HelperAnswer answer(helper.out, credential);
  if (!helper.succeeded()) return explain_pull(helper, answer, credential);
  ENTOMB_LET(ImageConfig config, ImageConfig::parse(from_base64(answer.value("config")).value_or("")));
  const std::string own = formatted("linux/{}", host_architecture);
  if (config.platform == own) return config;
  return make_error(ErrorCode::system, "it is an image for {}, and this host is {}", as_message(config.platform), own);
}

HelperJob unpack_job(const LayerWork& work, const FetchAccess& access, const PullPlan& plan, const std::string& draft,
                     Size most) {
  const auto first_new = plan.counts.begin() + static_cast<ptrdiff_t>(plan.kept);
  json::object order{{"first", std::accumulate(plan.counts.begin(), first_new, size_t{0})},
                     {"counts", json::array(first_new, plan.counts.end())},
                     {"adds_folder", plan.keys.size() > plan.counts.size()}};
  if (plan.known) order["below"] = json::array{"/below"};
  HelperJob job = job_with_skopeo(work, "unpack", std::move(order), access, draft, most);
  job.request.standard_input = Bytes{logins_for(source_of(work.parent), access.credential) + "\n" + plan.config.text};
  if (plan.known) job.attachments.push_back(attachment_of(*plan.known, "its stored layers", "/below", plan.kept));
  return job;
}

Result<> read_unpack_answer(const JobResult& helper, const Credential& credential, const JobIdentity& identity,
                            const PullPlan& plan, TreeStore::Addition& addition) {
  const HelperAnswer answer(helper.out, credential);
  if (!helper.succeeded()) return explain_pull(helper, answer, credential);
  ENTOMB_LET(addition.layers, layers_in(answer, identity));
  const size_t depth = plan.kept + addition.layers.size();
  addition.digest = answer.value("digest");
  if (!is_digest(addition.digest) || depth < plan.counts.size() || depth > plan.keys.size())
    return make_error(ErrorCode::system, "Entomb's helper has given a bad answer");
  for (size_t i = plan.kept; Layer & layer : addition.layers) layer.key = plan.keys[i++];
  addition.base = plan.known;
  addition.kept = plan.kept;
  addition.config = plan.config;
  return success();
}

}  // namespace entomb
