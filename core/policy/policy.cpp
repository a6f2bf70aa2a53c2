#include "core/policy/policy.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/job/image_ref.hpp"
#include "core/job/request_json.hpp"
#include "core/net/remote_url.hpp"
#include "core/policy/toml_document.hpp"
#include "core/text/fields.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

void check_url(const Field& field, const std::string& url) {
  if (const auto parsed = RemoteUrl::parse(url); !parsed) field.fail(parsed.error().message);
}

std::string read_root(const Field& item) {
  if (!item.text().starts_with('/')) item.fail("must be an absolute path");
  const std::string real = without_links(item.text());
  return real.empty() ? item.text() : real;
}

void read_roots(const Field& field, std::vector<std::string>& roots, bool with_urls = false) {
  for (const Field& item : field.items()) {
    const bool is_url = with_urls && is_remote(item.text());
    if (is_url) check_url(item, item.text());
    roots.push_back(is_url ? item.text() : read_root(item));
  }
}

void check_registry(const Field& field, const std::string& text) {
  const ImageRef pattern = ImageRef::parse(text + "/");
  const size_t path = pattern.place.find('/');
  if (pattern.kind != ImageRef::Kind::registry || pattern.place.find_first_of(":@", path) != std::string::npos)
    field.fail("must be docker://HOST/NAME or the start of that, without a tag");
}

void read_network(const Field& field, Grants& grants) {
  field.read(grants.network);
  for (const Field& item : field.items()) {
    if (const auto rule = Rule::parse(item.text()); !rule) item.fail(rule.error().message);
  }
  grants.network_rules = AllowList(grants.network);
}

void read_images(const Field& field, Grants& grants) {
  for (const Field& item : field.items()) {
    const ImageRef::Kind kind = ImageRef::parse(item.text()).kind;
    if (kind == ImageRef::Kind::registry) check_registry(item, item.text());
    if (kind == ImageRef::Kind::registry || kind == ImageRef::Kind::stored) {
      grants.images.push_back(item.text());
    } else {
      grants.image_paths.push_back(read_root(item));
    }
  }
}

// Reads request fields that stand in the policy. A problem is reported at its own place there.
GivenRequest read_fields(const Field& parent, const json::object& fields, std::string_view renamed = {}) {
  GivenRequest read;
  auto outcome = read_request(fields, read);
  // The caller supplies the rest.
  Request whole = read.request;
  if (!read.has("argv")) whole.argv = {"true"};
  whole.repo = Repo{"/"};
  if (outcome) outcome = validate(whole);
  if (!outcome) parent.fail_within(outcome.error(), renamed);
  return read;
}

// The names of the request's fields for which the table says one of these.
std::vector<std::string_view> fields_with(RequestField::WithVerb one, RequestField::WithVerb other) {
  std::vector<std::string_view> names;
  for (const RequestField& field : request_fields()) {
    const bool is_listed = !names.empty() && names.back() == accepted_as(field);
    if ((field.with_verb == one || field.with_verb == other) && !is_listed) names.push_back(accepted_as(field));
  }
  return names;
}

void read_accepts(const Field& field, Verb& verb) {
  using WithVerb = RequestField::WithVerb;
  const auto acceptable = fields_with(WithVerb::verb_or_accepted, WithVerb::caller_if_accepted);
  field.read(verb.accepts);
  for (const Field& item : field.items()) {
    if (std::ranges::count(acceptable, item.text()) > 0 || item.text().starts_with("env.")) continue;
    item.fail(formatted("must be {} or env.NAME",
                        join(std::vector<std::string>(acceptable.begin(), acceptable.end()), ", ")));
  }
}

// A mount may be written as its path alone.
void spell_out(json::object& fields, std::string_view name) {
  json::value* mounts = fields.if_contains(name);
  if (mounts == nullptr || !mounts->is_array()) return;
  for (json::value& mount : mounts->get_array()) {
    if (mount.is_string()) mount = json::object{{"from", mount}};
  }
}

void read_parameters(const Field& field, Verb& verb) {
  if (field && field.value().is_array()) {
    for (const Field& item : field.items()) verb.params[item.text()];
    return;
  }
  for (const auto& [name, parameter] : field.members()) {
    parameter.allow({"choices", "default"});
    parameter["choices"].read(verb.params[name].choices);
    parameter["default"].read(verb.params[name].otherwise);
  }
}

Verb read_verb(const Field& field) {
  auto names = fields_with(RequestField::WithVerb::verb, RequestField::WithVerb::verb_or_accepted);
  names.insert(names.end(), {"params", "accepts"});
  field.allow(names);
  Verb verb;
  read_parameters(field["params"], verb);
  read_accepts(field["accepts"], verb);
  if (!field["argv"]) {
    field.fail("needs an argv");
    return verb;
  }
  json::object fields = field.value().get_object();
  fields.erase("params");
  fields.erase("accepts");
  spell_out(fields, "mounts");
  spell_out(fields, "overlays");
  if (json::value* targets = fields.if_contains("network"); targets != nullptr && targets->is_array())
    *targets = json::object{{"allow", *targets}};
  verb.fields = read_fields(field, fields);
  for (const auto& [name, parameter] : verb.params) {
    if (std::ranges::count(verb.fields.request.argv, "{" + name + "}") == 0) {
      field["argv"].fail(formatted("has no element {}; a parameter fills a whole element", quote("{" + name + "}")));
    }
  }
  return verb;
}

Grants read_grants(const Field& field, const Policy& policy) {
  field.allow({"uid",     "acts_for",   "verbs",      "argv",    "repos",        "inputs",     "mounts",
               "scratch", "network",    "waive",      "max",     "max_jobs",     "max_queued", "max_open",
               "max_git", "max_stored", "max_events", "audit",   "warm",         "images",     "root",
               "save",    "caches",     "max_images", "partner", "share_caches", "groups",     "volumes"});
  Grants grants;
  for (const auto& [key, value] : field.members()) grants.written_keys.insert(key);
  field["uid"].read(grants.uid);
  if (grants.uid && policy.name_of(*grants.uid)) field["uid"].fail("another principal has this uid");
  field["acts_for"].read(grants.acts_for);
  field["verbs"].read(grants.verbs);
  for (const Field& item : field["verbs"].items()) {
    const auto is_named = [&](const auto& verb) { return matches_any({item.text()}, verb.first); };
    if (!policy.verbs.contains(item.text()) && std::ranges::none_of(policy.verbs, is_named))
      item.fail("there is no such verb");
  }
  field["argv"].read(grants.argv);
  read_roots(field["repos"], grants.repos, true);
  read_roots(field["inputs"], grants.inputs);
  read_roots(field["mounts"], grants.mounts);
  read_roots(field["scratch"], grants.scratch);
  read_network(field["network"], grants);
  field["groups"].read(grants.groups);
  field["volumes"].read(grants.volumes);
  field["warm"].read(grants.warm);
  read_images(field["images"], grants);
  field["root"].read(grants.root);
  field["partner"].read(grants.partner);
  field["save"].read(grants.save);
  field["caches"].read(grants.caches);
  for (const auto& [cache, readers] : field["share_caches"].members()) readers.read(grants.share_caches[cache]);
  field["max_images"].read(grants.max_images);
  if (const Field waive = field["waive"]) {
    const GivenRequest waiving = read_fields(field, {{"waive", waive.value()}});
    for (const Control control : waiving.request.waive) grants.waive.emplace_back(name_of(control));
  }
  if (const Field max = field["max"]) {
    grants.max = read_fields(max, {{"limits", max.value()}}, "limits");
    const Limits& ceilings = grants.max.request.limits;
    grants.git.cores = ceilings.cores;
    grants.git.cpus = ceilings.cpus;
    grants.git.overlay_bytes = std::min(grants.git.overlay_bytes, ceilings.workspace);
    grants.git.overlay_files = std::min(grants.git.overlay_files, ceilings.files);
  }
  if (const Field max = field["max_git"]) {
    max.allow({"wall", "memory", "pids"});
    const Limits ceilings = read_fields(max, {{"limits", max.value()}}, "limits").request.limits;
    grants.git.wall = ceilings.wall;
    grants.git.memory = ceilings.memory;
    grants.git.pids = ceilings.pids;
  }
  field["max_stored"].read(grants.max_stored);
  field["max_events"].read(grants.max_events);
  field["max_jobs"].read(grants.max_jobs);
  if (grants.max_jobs == 0) field["max_jobs"].fail("must be above zero");
  field["max_queued"].read(grants.max_queued);
  field["max_open"].read(grants.max_open);
  field["audit"].read(grants.audit);
  return grants;
}

void add_principal(const std::string& name, Grants grants, Policy& policy) {
  if (grants.uid) policy.names_by_uid.emplace(*grants.uid, name);
  if (name.find_first_of("*?[\\") != std::string::npos) policy.globs.push_back(name);
  policy.principals[name] = std::move(grants);
}

RemoteAccess read_remote_access(const Field& field) {
  field.allow({"credential", "addresses"});
  RemoteAccess access;
  field["credential"].read(access.credential);
  if (field["credential"] && !access.credential.starts_with('/'))
    field["credential"].fail("must be the absolute path of a file");
  field["addresses"].read(access.addresses);
  for (const Field& item : field["addresses"].items()) {
    if (!Address::parse(item.text())) item.fail("must be an IP address, without brackets or a port");
  }
  return access;
}

}  // namespace

std::string_view accepted_as(const RequestField& field) { return field.path == "exclude" ? "inputs" : field.top(); }

bool matches_any(const std::vector<std::string>& globs, const std::string& name) {
  return name.find('\0') == std::string::npos && std::ranges::any_of(globs, [&](const std::string& glob) {
           return ::fnmatch(glob.c_str(), name.c_str(), 0) == 0;
         });
}

std::string without_links(const std::string& path) {
  std::error_code unreadable;
  return std::filesystem::weakly_canonical(path, unreadable);
}

const Grants* Policy::grants_of(const std::string& principal) const {
  if (const auto exact = principals.find(principal); exact != principals.end()) return &exact->second;
  const std::string* best = nullptr;
  for (const std::string& glob : globs) {
    if ((best == nullptr || glob.size() > best->size()) && matches_any({glob}, principal)) best = &glob;
  }
  return best != nullptr ? &principals.at(*best) : nullptr;
}

std::optional<std::string> Policy::name_of(uint64_t uid) const {
  const auto found = names_by_uid.find(uid);
  return found == names_by_uid.end() ? std::nullopt : std::optional(found->second);
}

Result<Policy> parse_policy(std::string_view text) {
  ENTOMB_LET(const TomlDocument document, parse_toml(text));
  std::optional<Error> error;
  const Field root(document.value, error);
  root.allow({"version", "verbs", "principals", "repos", "images"});
  uint64_t version = 1;
  root["version"].read(version);
  if (version != 1) root["version"].fail("this release reads version 1");
  Policy policy;
  for (const auto& [name, verb] : root["verbs"].members()) policy.verbs[name] = read_verb(verb);
  for (const auto& [name, grants] : root["principals"].members())
    add_principal(name, read_grants(grants, policy), policy);
  for (const auto& [url, access] : root["repos"].members()) {
    check_url(access, url);
    policy.repos[url] = read_remote_access(access);
  }
  for (const auto& [reference, access] : root["images"].members()) {
    check_registry(access, reference);
    policy.images[reference] = read_remote_access(access);
  }
  if (error) return make_error(ErrorCode::invalid_policy, "line {}: {}", document.line_of(*error), error->message);
  return policy;
}

Result<Policy> load_policy(const std::string& path) {
  ENTOMB_LET(const std::string text, read_file(path, size_t{1} << 20));
  return in_field(quote(path), ErrorCode::invalid_policy, parse_policy(text));
}

}  // namespace entomb
