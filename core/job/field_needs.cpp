#include "core/job/field_needs.hpp"

#include "core/job/image_ref.hpp"
#include "core/net/remote_url.hpp"

namespace entomb::field_needs {
namespace {

using Use = HostAccess::Use;
using Needs = std::vector<Need>;

Needs one_for_each(Grant grant, const std::vector<std::string>& values) {
  Needs needed;
  needed.reserve(values.size());
  for (const std::string& value : values) needed.push_back({grant, value});
  return needed;
}

// Text that is no address reaches nothing, and validate() has the better message for it.
Needs to_reach(const std::vector<std::string>& addresses, uint16_t port) {
  Needs needed;
  for (const std::string& text : addresses) {
    if (const auto address = Address::parse(text))
      needed.push_back({Grant::network, Target::at(*address, port).text()});
  }
  return needed;
}

// Unset if the request has no repository, or one on the host.
Result<std::optional<RemoteUrl>> remote_url_of(const Request& request) {
  if (!request.repo || !is_remote(request.repo->url)) return std::optional<RemoteUrl>();
  ENTOMB_LET(RemoteUrl url, in_field("repo.url", ErrorCode::invalid_request, RemoteUrl::parse(request.repo->url)));
  return std::optional(std::move(url));
}

void visit_source(Source& source, const PathVisitor& visit) {
  if (auto* host = std::get_if<HostPath>(&source)) visit(Use::input, host->path);
}

}  // namespace

Result<Needs> own_argv(const Request&) { return Needs{{Grant::argv}}; }
Result<Needs> named_verb(const Request& request) { return Needs{{Grant::verb, request.verb}}; }
Result<Needs> each_module(const Request& request) { return one_for_each(Grant::module, request.warm.python); }
Result<Needs> root_user(const Request& request) { return request.names_user() ? Needs{{Grant::root}} : Needs(); }
Result<Needs> named_group(const Request& request) { return Needs{{Grant::group, request.network.group}}; }
Result<Needs> saved_name(const Request& request) { return Needs{{Grant::save, request.save}}; }
// What the partner's own request needs is judged apart, as a job's.
Result<Needs> a_partner(const Request&) { return Needs{{Grant::partner}}; }

Result<Needs> remote_repo(const Request& request) {
  ENTOMB_LET(const auto url, remote_url_of(request));
  return url ? Needs{{Grant::repo_url, url->text()}} : Needs();
}

// A repository chooses its own submodules, so fetching them can reach any repository on its host.
Result<Needs> whole_repo_host(const Request& request) {
  ENTOMB_LET(const auto url, remote_url_of(request));
  return url ? Needs{{Grant::repo_url, url->origin()}} : Needs();
}

Result<Needs> repo_addresses(const Request& request) {
  ENTOMB_LET(const auto url, remote_url_of(request));
  return url && request.repo ? to_reach(request.repo->addresses, url->server.port) : Needs();
}

// Text that is no rule allows nothing, and validate() has the better message for it.
Result<Needs> each_rule(const Request& request) {
  Needs needed;
  for (const std::string& text : request.network.allow) {
    const auto rule = Rule::parse(text);
    if (rule && rule.value().kind != Rule::Kind::nothing) needed.push_back({Grant::network, text});
  }
  return needed;
}

Result<Needs> each_waiver(const Request& request) {
  Needs needed;
  for (const Control control : request.waive) needed.push_back({Grant::waiver, std::string(name_of(control))});
  return needed;
}

Result<Needs> named_image(const Request& request) {
  const ImageRef image = ImageRef::parse(request.image);
  ENTOMB_TRY(image.check());
  return image.is_on_host() ? Needs() : Needs{{Grant::image, request.image}};
}

Result<Needs> registry_addresses(const Request& request) {
  const ImageRef image = ImageRef::parse(request.image);
  if (image.kind != ImageRef::Kind::registry) return Needs();
  return to_reach(request.image_addresses, image.registry().value_or(Target()).port);
}

Result<Needs> each_volume(const Request& request) {
  Needs needed;
  needed.reserve(request.volumes.size());
  for (const Volume& volume : request.volumes) needed.push_back({Grant::volume, volume.name});
  return needed;
}

Result<Needs> each_cache(const Request& request) {
  Needs needed;
  needed.reserve(request.caches.size());
  for (const Cache& cache : request.caches)
    needed.push_back(cache.from.empty() ? Need{Grant::cache, cache.name}
                                        : Need{Grant::shared_cache, cache.from + "/" + cache.name});
  return needed;
}

void stdin_path(Request& request, const PathVisitor& visit) {
  if (request.standard_input) visit_source(*request.standard_input, visit);
}

void input_paths(Request& request, const PathVisitor& visit) {
  for (Input& input : request.inputs) visit_source(input.source, visit);
}

void mount_paths(Request& request, const PathVisitor& visit) {
  for (Mount& mount : request.mounts) visit(Use::mount, mount.from);
}

void overlay_paths(Request& request, const PathVisitor& visit) {
  for (Mount& overlay : request.overlays) visit(Use::mount, overlay.from);
}

void preload_paths(Request& request, const PathVisitor& visit) {
  for (std::string& path : request.preload) visit(Use::preload, path);
}

void scratch_path(Request& request, const PathVisitor& visit) { visit(Use::scratch, request.scratch); }

void repo_path(Request& request, const PathVisitor& visit) {
  if (request.repo && !is_remote(request.repo->url)) visit(Use::repo, request.repo->url);
}

void repo_credential_path(Request& request, const PathVisitor& visit) {
  if (request.repo) visit(Use::credential, request.repo->credential);
}

void image_path(Request& request, const PathVisitor& visit) {
  ImageRef image = ImageRef::parse(request.image);
  if (!image.is_on_host() || !image.check()) return;
  visit(Use::image, image.place);
  request.image = image.text();
}

void image_credential_path(Request& request, const PathVisitor& visit) {
  visit(Use::credential, request.image_credential);
}

}  // namespace entomb::field_needs
