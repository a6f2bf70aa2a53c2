#include <algorithm>
#include <climits>
#include <filesystem>

#include "core/base/digest.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/job/image_ref.hpp"
#include "core/job/plan.hpp"
#include "core/net/remote_url.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

constexpr size_t longest_argument = 128 * 1024 - 1;  // The kernel's MAX_ARG_STRLEN.
constexpr size_t longest_command = size_t{2} << 20;
constexpr size_t longest_name = 1024;
constexpr size_t most_rules = 1024;

Result<> demand(bool holds, std::string_view field, std::string_view problem) {
  if (holds) return success();
  return invalid_field(field, problem);
}

Result<> check_string(std::string_view field, std::string_view text, size_t longest) {
  ENTOMB_TRY(demand(text.find('\0') == std::string_view::npos, field, "contains a NUL byte"));
  if (text.size() <= longest) return success();
  return demand(false, field, formatted("is longer than {} bytes", longest));
}

Result<> check_name(std::string_view field, std::string_view text) {
  ENTOMB_TRY(demand(is_utf8(text), field, "is not UTF-8"));
  return check_string(field, text, longest_name);
}

Result<> check_path(std::string_view field, std::string_view path) {
  ENTOMB_TRY(demand(!path.empty(), field, "is empty"));
  return check_string(field, path, PATH_MAX - 64);
}

// The job's home counts too, if the path begins with ~/.
Result<> check_in_workspace(std::string_view field, std::string_view path) {
  ENTOMB_TRY(check_string(field, path, PATH_MAX - 64));
  // "../workspace/x" leaves it too, though it comes back.
  const bool climbs = is_within(std::filesystem::path(path).lexically_normal().string(), "..");
  const std::string_view root = is_within(path, "~") ? home_path : workspace_path;
  return demand(!climbs && is_within(job_path(path), root), field, quote(path) + " leaves the workspace");
}

Result<> check_argv(const Request& request) {
  ENTOMB_TRY(demand(request.verb.empty() || !request.argv.empty(), "verb", "needs a server, whose policy defines it"));
  ENTOMB_TRY(demand(request.params.empty() || !request.verb.empty(), "params", "belong to a verb"));
  if (request.argv.empty() && !request.image.empty()) return success();  // The image may have one.
  ENTOMB_TRY(demand(!request.argv.empty(), "argv", "is required, as a list such as [\"echo\", \"hi\"]"));
  return demand(!request.argv[0].empty(), "argv[0]", "is empty");
}

Result<> check_command(const Request& request, RequestKind kind) {
  size_t total = 0;
  for (size_t i = 0; i < request.argv.size(); ++i) {
    ENTOMB_TRY(check_string(formatted("argv[{}]", i), request.argv[i], longest_argument));
    total += request.argv[i].size() + 1 + sizeof(char*);
  }
  for (const auto& [name, value] : request.env) {
    ENTOMB_TRY(demand(!name.empty() && name.find('=') == std::string::npos, "env", "a name is empty or contains '='"));
    ENTOMB_TRY(check_name("env", name));
    ENTOMB_TRY(check_string("env." + printable(name), value, longest_argument - name.size() - 1));
    total += name.size() + value.size() + 2 + sizeof(char*);
  }
  ENTOMB_TRY(demand(total <= longest_command, "argv", "is larger, with env, than 2MiB"));
  for (const std::string& stream : request.discard)
    ENTOMB_TRY(demand(stream == "stdout" || stream == "stderr", "discard", "takes only stdout and stderr"));
  // A command's sandbox may have an image.
  if ((!request.image.empty() || kind == RequestKind::command) && request.cwd.starts_with('/'))
    return check_path("cwd", request.cwd);
  return check_in_workspace("cwd", request.cwd);
}

Result<> check_source(const std::string& field, const Source& source) {
  if (const auto* host = std::get_if<HostPath>(&source)) return check_path(field + ".path", host->path);
  if (const auto* stored = std::get_if<StoredFile>(&source)) {
    ENTOMB_TRY(check_path(field + ".job", stored->job));
    return check_path(field + ".artifact", stored->artifact);
  }
  return success();
}

Result<> check_patterns(const std::string& field, const std::vector<std::string>& patterns) {
  ENTOMB_TRY(demand(patterns.size() <= 1024, field, "has more than 1024 patterns"));
  for (size_t i = 0; i < patterns.size(); ++i) ENTOMB_TRY(check_path(formatted("{}[{}]", field, i), patterns[i]));
  return success();
}

Result<> check_inputs(const Request& request) {
  ENTOMB_TRY(demand(request.inputs.size() <= 100'000, "inputs", "more than 100000; name their folder instead"));
  std::set<std::string> targets;
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    const Input& input = request.inputs[i];
    const std::string field = formatted("inputs[{}]", i);
    const std::string target = target_of(input);
    ENTOMB_TRY(check_source(field, input.source));
    if (input.to) ENTOMB_TRY(check_in_workspace(field + ".to", *input.to));
    const bool fills_a_root = target == workspace_path || target == home_path;
    ENTOMB_TRY(
        demand(!fills_a_root || !std::holds_alternative<Bytes>(input.source), field + ".to", "must name the file"));
    ENTOMB_TRY(demand(fills_a_root || targets.insert(target).second, field + ".to",
                      "another input also lands at " + quote(target)));
    ENTOMB_TRY(demand(input.digest.empty() || is_digest(input.digest), field + ".digest",
                      "must be 'sha256:' and 64 lower-case hex digits"));
    ENTOMB_TRY(check_patterns(field + ".exclude", input.exclude));
  }
  return check_patterns("exclude", request.exclude);
}

// `to` is as the request gives it, if it does.
Result<> check_target(const std::string& field, const std::optional<std::string>& to, const std::string& target,
                      std::set<std::string>& targets) {
  if (to) ENTOMB_TRY(check_path(field, *to));
  if (to && !to->starts_with('/')) ENTOMB_TRY(check_in_workspace(field, *to));
  ENTOMB_TRY(demand(!is_sandboxs_own(target), field, quote(target) + " is the sandbox's own; give another target"));
  return demand(targets.insert(target).second, field, "something else is also at " + quote(target));
}

Result<> check_mounts(std::string_view name, const std::vector<Mount>& mounts, std::set<std::string>& targets) {
  ENTOMB_TRY(demand(targets.size() + mounts.size() <= max_mounts, name, formatted("more than {} in all", max_mounts)));
  for (size_t i = 0; i < mounts.size(); ++i) {
    ENTOMB_TRY(check_path(formatted("{}[{}].from", name, i), mounts[i].from));
    ENTOMB_TRY(check_target(formatted("{}[{}].to", name, i), mounts[i].to, target_of(mounts[i]), targets));
  }
  return success();
}

Result<> check_caches(const Request& request, std::set<std::string>& targets) {
  const std::vector<Cache>& caches = request.caches;
  ENTOMB_TRY(demand(targets.size() + caches.size() <= max_mounts, "caches",
                    formatted("more than {}, with the mounts", max_mounts)));
  std::set<std::string> names;
  for (size_t i = 0; i < caches.size(); ++i) {
    const std::string field = formatted("caches[{}]", i);
    ENTOMB_TRY(check_stored_name(field + ".name", caches[i].name));
    ENTOMB_TRY(check_name(field + ".from", caches[i].from));
    ENTOMB_TRY(demand(names.insert(caches[i].from + "/" + caches[i].name).second, field + ".name", "is given twice"));
    ENTOMB_TRY(
        demand(!caches[i].read_only || !caches[i].is_private, field + ".private", "a read-only cache has no changes"));
    ENTOMB_TRY(check_target(field + ".to", caches[i].to, target_of(caches[i], request), targets));
    // An input that is meant for the cache would miss it, and could be saved in an image.
    const std::string as_for_inputs = job_path(caches[i].to);
    const auto misses_it = [&](const Input& input) { return is_within(target_of(input), as_for_inputs); };
    if (as_for_inputs != target_of(caches[i], request) && std::ranges::any_of(request.inputs, misses_it)) {
      return invalid_field(field + ".to", "for root, ~/ is /root here, but /home/job for the input that lies in it")
          .with_fix("put both in the workspace, or write /home/job and set HOME to that");
    }
  }
  return success();
}

Result<> check_volumes(const std::vector<Volume>& volumes, std::set<std::string>& targets) {
  ENTOMB_TRY(demand(targets.size() + volumes.size() <= max_mounts, "volumes",
                    formatted("more than {}, with the mounts", max_mounts)));
  for (size_t i = 0; i < volumes.size(); ++i) {
    const std::string field = formatted("volumes[{}]", i);
    ENTOMB_TRY(check_stored_name(field + ".name", volumes[i].name));
    ENTOMB_TRY(check_target(field + ".to", volumes[i].to, job_path(volumes[i].to), targets));
  }
  return success();
}

Result<> check_addresses(const std::string& field, const std::vector<std::string>& addresses) {
  ENTOMB_TRY(demand(addresses.size() <= most_rules, field, formatted("more than {}", most_rules)));
  for (size_t i = 0; i < addresses.size(); ++i) {
    ENTOMB_TRY(demand(Address::parse(addresses[i]).has_value(), formatted("{}[{}]", field, i),
                      quote(addresses[i]) + " is no IP address; write it without brackets or a port"));
  }
  return success();
}

Result<> check_image(const Request& request) {
  const ImageRef image = ImageRef::parse(request.image);
  ENTOMB_TRY(check_string("image", request.image, PATH_MAX - 64));
  if (!request.image.empty()) ENTOMB_TRY(image.check());
  const bool is_pulled = image.kind == ImageRef::Kind::registry;
  ENTOMB_TRY(demand(is_pulled || request.image_credential.empty(), "image_credential", "needs a docker:// image"));
  ENTOMB_TRY(demand(is_pulled || request.image_addresses.empty(), "image_addresses", "needs a docker:// image"));
  ENTOMB_TRY(check_string("image_credential", request.image_credential, PATH_MAX - 64));
  ENTOMB_TRY(check_addresses("image_addresses", request.image_addresses));
  ENTOMB_TRY(check_user(request.user));
  return request.save.empty() ? success() : check_stored_name("save", request.save);
}

Result<> check_remote(const Repo& repo) {
  if (!is_remote(repo.url)) {
    ENTOMB_TRY(demand(repo.credential.empty(), "repo.credential", "needs a repo.url that is no local path"));
    return demand(repo.addresses.empty(), "repo.addresses", "needs a repo.url that is no local path");
  }
  ENTOMB_TRY(in_field("repo.url", ErrorCode::invalid_request, RemoteUrl::parse(repo.url)));
  ENTOMB_TRY(check_addresses("repo.addresses", repo.addresses));
  return check_string("repo.credential", repo.credential, PATH_MAX - 64);
}

Result<> check_network(const Network& network) {
  ENTOMB_TRY(check_rules(network.allow));
  ENTOMB_TRY(check_string("network.group", network.group, 256));
  const std::string& name = network.hostname;
  const auto as_target = Target::parse(name, 1);
  const bool is_label = as_target && name.find_first_of(".:") == std::string::npos && !as_target.value().is_loopback();
  return demand(name.empty() || is_label, "network.hostname",
                "must be up to 63 letters, digits, '-' and '_', and neither a number nor localhost");
}

Result<> check_warm(const Warm& warm) {
  ENTOMB_TRY(demand(warm.python.size() <= 64, "warm.python", "more than 64 modules"));
  const auto is_in_name = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '.';
  };
  for (size_t i = 0; i < warm.python.size(); ++i) {
    const std::string& name = warm.python[i];
    const std::string field = formatted("warm.python[{}]", i);
    ENTOMB_TRY(check_name(field, name));
    ENTOMB_TRY(demand(!name.empty() && !name.starts_with('.') && std::ranges::all_of(name, is_in_name), field,
                      quote(name) + " is no module's name, such as numpy or os.path"));
  }
  return success();
}

Result<> check_repo(const Repo& repo) {
  ENTOMB_TRY(check_path("repo.url", repo.url));
  ENTOMB_TRY(check_remote(repo));
  ENTOMB_TRY(demand(repo.depth <= INT_MAX, "repo.depth", "is too large; 0 takes all of the history"));
  ENTOMB_TRY(demand(repo.refs.size() <= 256, "repo.refs", "more than 256"));
  ENTOMB_TRY(check_patterns("repo.refs", repo.refs));
  return check_path("repo.ref", repo.ref);
}

Result<> check_files(const Request& request) {
  std::set<std::string> targets;
  if (request.repo) {
    ENTOMB_TRY(check_repo(*request.repo));
    targets.emplace(workspace_path);
  }
  ENTOMB_TRY(check_mounts("mounts", request.mounts, targets));
  ENTOMB_TRY(check_mounts("overlays", request.overlays, targets));
  ENTOMB_TRY(check_caches(request, targets));
  ENTOMB_TRY(check_volumes(request.volumes, targets));
  ENTOMB_TRY(demand(request.preload.size() <= max_mounts, "preload", formatted("more than {} paths", max_mounts)));
  for (const std::string& path : request.preload) ENTOMB_TRY(check_path("preload", path));
  ENTOMB_TRY(check_string("scratch", request.scratch, PATH_MAX - 64));
  ENTOMB_TRY(check_patterns("collect", request.collect));
  for (size_t i = 0; i < request.collect.size(); ++i) {
    const auto names = path_parts(request.collect[i]);
    ENTOMB_TRY(demand(std::ranges::count(names, "..") == 0, formatted("collect[{}]", i), "must have no '..'"));
  }
  return success();
}

Result<> check_stdout_artifact(const std::string& name) {
  ENTOMB_TRY(check_string("stdout_artifact", name, NAME_MAX));
  return demand(name.find('/') == std::string::npos && name != "." && name != ".." && name != "~", "stdout_artifact",
                "must be a file's name, without a folder");
}

Result<> check_terminal(const TerminalSize& size) {
  return demand(size.is_valid(), "terminal",
                formatted("its rows and columns must be from 1 to {}", TerminalSize::most));
}

Result<> check_limits(const Limits& limits) {
  for (const RequestField& field : request_fields()) {
    if (field.range.holds != nullptr) ENTOMB_TRY(demand(field.range.holds(limits), field.path, field.range.problem));
  }
  return success();
}

// Judges each field by itself. Whether the fields go together is for lower() to say.
Result<> check_values(const Request& request, RequestKind kind) {
  if (kind != RequestKind::sandbox) ENTOMB_TRY(check_argv(request));
  ENTOMB_TRY(check_command(request, kind));
  if (request.standard_input) ENTOMB_TRY(check_source("stdin", *request.standard_input));
  ENTOMB_TRY(check_inputs(request));
  ENTOMB_TRY(check_files(request));
  ENTOMB_TRY(check_stdout_artifact(request.stdout_artifact));
  if (request.terminal) ENTOMB_TRY(check_terminal(*request.terminal));
  ENTOMB_TRY(check_network(request.network));
  ENTOMB_TRY(check_warm(request.warm));
  ENTOMB_TRY(check_image(request));
  ENTOMB_TRY(check_limits(request.limits));
  ENTOMB_TRY(check_name("key", request.key));
  ENTOMB_TRY(check_name("principal", request.principal));
  ENTOMB_TRY(demand(request.labels.size() <= 256, "labels", "more than 256"));
  for (const auto& [name, value] : request.labels) {
    ENTOMB_TRY(check_name("labels", name));
    ENTOMB_TRY(check_name("labels." + printable(name), value));
  }
  return success();
}

}  // namespace

Result<> check_user(std::string_view user) {
  ENTOMB_TRY(check_name("user", user));
  const bool has_empty_part = user.starts_with(':') || (user.ends_with(':') && user != images_own_job);
  return demand(std::ranges::count(user, ':') <= 1 && !has_empty_part, "user",
                "must be NAME or UID, and may go on with :GROUP or :GID");
}

Result<> check_rules(const std::vector<std::string>& allow) {
  ENTOMB_TRY(demand(allow.size() <= most_rules, "network.allow", formatted("more than {}", most_rules)));
  for (size_t i = 0; i < allow.size(); ++i) {
    const auto rule = Rule::parse(allow[i]);
    if (!rule) return demand(false, formatted("network.allow[{}]", i), quote(allow[i]) + " " + rule.error().message);
  }
  return success();
}

Result<> validate(const Request& request) { return validate(request, RequestKind::job); }

Result<> validate(const Request& request, RequestKind kind) {
  ENTOMB_TRY(check_values(request, kind));
  if (request.partner) {
    const Result<> checked = check_values(*request.partner, RequestKind::job);
    if (!checked) return as_partners(checked.error());
  }
  ENTOMB_TRY(lower(request, {kind}));
  return success();
}

}  // namespace entomb
