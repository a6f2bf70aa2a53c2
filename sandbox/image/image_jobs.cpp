#include "sandbox/image/image_jobs.hpp"

#include <algorithm>

#include "core/base/digest.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/job/image_ref.hpp"
#include "core/text/fields.hpp"
#include "core/text/text.hpp"
#include "sandbox/git/git_jobs.hpp"
#include "sandbox/helper/answer.hpp"
#include "sandbox/helper/script_job.hpp"

namespace entomb {
namespace {

constexpr const char* image_script =
#include "image_script.inc"
    ;

#ifdef __x86_64__
constexpr const char* platform = "linux/amd64";
#else
constexpr const char* platform = "linux/arm64";
#endif

constexpr uint64_t most_image_files = 4'000'000;
constexpr size_t longest_image_env = size_t{64} << 10;

HelperJob image_job(const Request& parent, const HelperLimits& limits, const char* task) {
  return script_job(parent, limits, image_script, {"image.sh", task});
}

// Go's programs pass a proxy by for "localhost" and for loopback addresses, but not for this spelling.
std::string name_for_proxy(const Target& registry) {
  return registry.is_loopback() ? formatted("LOCALHOST:{}", registry.port) : "";
}

void connect_to_registry(HelperJob& job, const Request& parent, ImageRef image, const FetchAccess& access) {
  Request& request = job.request;
  const std::optional<Target> registry = image.registry();
  // As in Docker, a registry on the loopback needs no certificate.
  if (registry && registry->is_loopback()) {
    image.place.replace(0, image.place.find('/'), name_for_proxy(*registry));
    request.env["VERIFY"] = "false";
  }
  if (const size_t digest = image.tag.find('@'); digest != std::string::npos) image.tag.erase(0, digest);
  request.env["SOURCE"] = image.text();
  request.env["REPOSITORY"] = ImageRef{image.kind, image.place}.text();
  request.env["no_proxy"] = request.env["NO_PROXY"] = "";
  request.network = access.network;
  request.limits.connections = fetch_connections;
  request.limits.traffic = parent.limits.traffic;
  const auto& [user, secret] = access.credential;
  if (secret.empty()) return;
  const std::string host = registry ? image.place.substr(0, image.place.find('/')) : "docker.io";
  const json::object login{{"auth", to_base64(user + ":" + secret)}};
  request.standard_input = Bytes{json_text(json::object{{"auths", json::object{{host, login}}}})};
}

Error last_words_of(const JobResult& helper, const HelperAnswer& answer, const Credential& credential = {}) {
  if (helper.error) return *helper.error;
  for (const char* limit : {"memory", "pids", "wall"}) {
    if (helper.hit(limit)) return make_error(ErrorCode::system, "Entomb's helper reached its own {} limit", limit);
  }
  if (const auto& error = answer.error()) return *error;
  const auto lines = split(credential.conceal_in(helper.err.kept), '\n');
  if (lines.empty()) return make_error(ErrorCode::system, "Entomb's helper ended as {}", name_of(helper.verdict));
  // tar ends with a line that only says that it has failed.
  std::string_view said = lines.back().starts_with("tar: ") ? lines.front() : lines.back();
  if (const size_t message = said.find(" msg=\""); message != std::string::npos) {
    said = trim(said.substr(message + 6));
    if (said.ends_with('"')) said.remove_suffix(1);
    // That much of skopeo's message only repeats the helper's own name for the image.
    if (const size_t cause = said.find("\\\": "); cause != std::string::npos) said.remove_prefix(cause + 4);
  }
  return make_error(ErrorCode::system, "{}", as_message(said));
}

Error explain_fetch(const JobResult& helper, const HelperAnswer& answer, const Credential& credential, Size room) {
  const auto says = [&](const char* words) { return helper.err.kept.find(words) != std::string::npos; };
  if (helper.hit("traffic"))
    return make_error(ErrorCode::system, "it is larger than limits.traffic").with_fix("raise that");
  if (says("no space left") || helper.hit("workspace") || helper.hit("files")) {
    return make_error(ErrorCode::store_full, "it unpacks to more than {} or {} files, with its layers", to_string(room),
                      most_image_files)
        .with_fix("raise --image-store or a policy's max_git.memory, or unpack it on disk with --scratch");
  }
  for (const NetworkUse& use : helper.network) {
    if (use.reason.empty()) continue;
    return make_error(ErrorCode::system, "the pull {} {}: {}", use.allowed ? "failed to reach" : "may not reach",
                      printable(credential.conceal_in(use.target)), printable(credential.conceal_in(use.reason)))
        .with_fix(use.unlisted_address ? "name that address with --image-address" : "");
  }
  const Error error = last_words_of(helper, answer, credential);
  const bool wants_login = says("authentication required") || says("unauthorized");
  return wants_login ? error.with_fix("give a file with USER:SECRET as --image-credential") : error;
}

Result<CommandDefaults> read_image_config(std::string_view base64) {
  ENTOMB_LET(const json::value document, parse_json(from_base64(base64).value_or("")));
  std::optional<Error> error;
  const Field config = Field(document, error)["config"];
  std::vector<std::string> variables;
  CommandDefaults defaults;
  config["Env"].read(variables);
  config["WorkingDir"].read(defaults.cwd);
  const std::string all = join(variables, " ") + defaults.cwd;
  if (error || all.size() > longest_image_env || all.find('\0') != std::string::npos)
    return make_error(ErrorCode::system, "its Env and WorkingDir must be at most {} bytes of text", longest_image_env);
  for (const std::string& variable : variables) {
    if (const size_t equals = variable.find('='); equals != std::string::npos && equals > 0)
      defaults.env[variable.substr(0, equals)] = variable.substr(equals + 1);
  }
  if (!defaults.cwd.empty() && !defaults.cwd.starts_with('/')) defaults.cwd.insert(0, "/");
  return defaults;
}

}  // namespace

Result<FetchAccess> find_fetch_access(const Request& parent, const HostAccess& access, TreeStore& store) {
  FetchAccess found;
  ENTOMB_LET(const auto images, store.list(parent.principal, TreeStore::Kind::image));
  // A source on the host can change as it is read, so its digest vouches for nothing but itself.
  const auto is_registry = [](const std::string& text) {
    return ImageRef::parse(text).kind == ImageRef::Kind::registry;
  };
  for (const TreeStore::Listed& image : images) {
    // A registry could otherwise pass the manifest of a verb's private image off as its own.
    const bool may_stand_in =
        is_registry(image.source) && is_registry(parent.image) && access.grants_stored_image(image.source);
    if (image.source == parent.image || may_stand_in) found.known[image.digest] = image.name;
  }
  if (const auto registry = ImageRef::parse(parent.image).registry()) {
    found.network = network_for(*registry, parent.image_addresses, parent.network);
    if (registry->is_loopback()) {
      const Target local = Target::parse(name_for_proxy(*registry)).value();
      found.network = network_for(local, {registry->address ? registry->host : "127.0.0.1"}, {});
    }
  }
  found.network.allow.emplace_back(AllowList::any_public_name);
  if (!parent.image_credential.empty()) {
    ENTOMB_LET(found.credential, read_credential(parent.image_credential, access));
  }
  return found;
}

HelperJob fetch_job(const Request& parent, const HelperLimits& limits, const FetchAccess& access, Size room) {
  HelperJob job = image_job(parent, limits, "fetch");
  give_room(job, parent, room, most_image_files);
  Request& request = job.request;
  request.env = {{"KNOWN", ""}, {"PLATFORM", platform}, {"REPOSITORY", ""}, {"VERIFY", "true"}};
  for (const auto& [digest, name] : access.known) request.env["KNOWN"] += digest;
  request.standard_input = Bytes{"{}"};
  const ImageRef image = ImageRef::parse(parent.image);
  if (image.kind == ImageRef::Kind::registry) {
    connect_to_registry(job, parent, image, access);
    return job;
  }
  request.env["SOURCE"] = ImageRef{image.kind, "/source", image.tag}.text();
  job.attachments = {{.field = "image", .from = image.place, .to = "/source", .use = HostAccess::Use::image}};
  return job;
}

Result<FetchedImage> read_fetched(const JobResult& helper, const Credential& credential, Size room) {
  const HelperAnswer answer(helper.out, credential);
  if (!helper.succeeded()) return explain_fetch(helper, answer, credential, room);
  FetchedImage image{answer.value("digest")};
  if (!is_digest(image.digest) || helper.out.bytes > helper.out.kept.size())
    return make_error(ErrorCode::system, "its configuration is too large");
  if (answer.has("config")) {
    ENTOMB_LET(image.defaults, read_image_config(answer.value("config")));
  }
  return image;
}

// Hard links cannot cross mounts, so it has the whole folder of trees. It is root in order to read files of any mode.
HelperJob store_job(const Request& parent, const HelperLimits& limits, const TreeRecipe& recipe, const TreeStore& store,
                    const Tree& draft) {
  HelperJob job = image_job(parent, limits, "store");
  job.request.user = "root";
  const auto inside = [](const Tree& tree) { return formatted("/trees/{}/root", tree.id); };
  const CommandDefaults& defaults = recipe.defaults;
  std::string identity = formatted("{}\n{}", recipe.base ? recipe.base->digest : "", defaults.cwd);
  for (const auto& [name, value] : defaults.env) identity += formatted("\n{}={}", name, value);
  job.request.env = {{"NEW", inside(draft)},
                     {"BASE", recipe.base ? inside(*recipe.base) : ""},
                     {"CHANGES", recipe.overlay  ? "/upper"
                                 : recipe.folder ? "/source"
                                                 : ""},
                     {"MERGED", recipe.overlay ? "/merged" : ""},
                     {"WORKSPACE", recipe.with_workspace || recipe.workspace_overlay ? "/work" : ""},
                     {"ADD_TO_WORKSPACE", recipe.workspace_overlay ? "yes" : ""},
                     {"IF_CHANGED", recipe.only_if_changed ? "yes" : ""},
                     {"IDENTITY", identity},
                     {"MOST", std::to_string(recipe.most.bytes)}};

  job.request.standard_input = Bytes{recipe.left_out};

  auto& attachments = job.attachments;
  attachments.push_back({"the store", store.folder_of_trees(), "/trees", wire::Mount::Kind::writable, std::nullopt});
  if (recipe.folder) attachments.emplace_back(*recipe.folder).to = "/source";
  if (recipe.overlay) {
    for (const std::string layer : {"/upper", "/merged"}) {
      const std::string path = formatted("{}/{}{}", wire::kept_layers, *recipe.overlay, layer);
      attachments.push_back({.field = "its changes", .from = path, .to = layer, .owner = recipe.sandbox});
    }
  }
  if (recipe.with_workspace || recipe.workspace_overlay) {
    const std::string path = recipe.workspace_overlay
                                 ? formatted("{}/{}/upper", wire::kept_layers, *recipe.workspace_overlay)
                                 : std::string(workspace_path);
    attachments.push_back({.field = "its workspace", .from = path, .to = "/work", .owner = recipe.sandbox});
  }
  return job;
}

Result<FilledTree> read_filled(const JobResult& helper, Size most) {
  const HelperAnswer answer(helper.out);
  const auto bytes = parse_count(answer.value("bytes"));
  if (answer.has("too_large") || (bytes && bytes.value() > most.bytes))
    return make_error(ErrorCode::store_full, "it is larger than {}", to_string(most));
  if (!helper.succeeded()) return last_words_of(helper, answer);
  if (answer.has("unchanged")) return FilledTree{.is_unchanged = true};
  if (!bytes || !is_digest(answer.value("digest"))) return last_words_of(helper, answer);
  return FilledTree{.digest = answer.value("digest"), .size = Size{bytes.value()}, .warnings = answer.warnings()};
}

}  // namespace entomb
