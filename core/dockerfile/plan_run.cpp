// RUN and its mounts.

#include <algorithm>

#include "core/base/accounts.hpp"
#include "core/base/digest.hpp"
#include "core/dockerfile/actions.hpp"
#include "core/dockerfile/exclusions.hpp"
#include "core/layers/layer_stack.hpp"
#include "core/text/text.hpp"

namespace entomb::dockerfile {
namespace {

constexpr size_t most_run_mounts = 32;
// Where a step that prepares a mount puts it.
constexpr const char* prepared_name = "source";

// The options of one --mount. Each is taken once, so those that are left over are unknown.
class MountOptions {
 public:
  static Result<MountOptions> read(const std::string& text, const Expander& expander) {
    const Variables aliases{
        {"dst", "target"}, {"destination", "target"}, {"src", "source"}, {"readonly", "ro"}, {"readwrite", "rw"}};
    MountOptions options;
    ENTOMB_LET(const std::string expanded, expander.word(text));
    for (const std::string& item : split(expanded, ',')) {
      const size_t equals = item.find('=');
      const std::string name = in_lower_case(item.substr(0, equals));
      options.values_[aliases.contains(name) ? aliases.at(name) : name] =
          equals == std::string::npos ? "true" : item.substr(equals + 1);
    }
    return options;
  }

  [[nodiscard]] bool has(const std::string& name) const { return values_.contains(name); }

  std::string take(const std::string& name, const std::string& usual = {}) {
    const auto node = values_.extract(name);
    return node ? node.mapped() : usual;
  }

  Result<uint32_t> take_id(const std::string& name) {
    const std::optional<uint32_t> id = parse_id(take(name, "0"));
    if (id && *id <= 65535) return *id;
    return mistake("a mount's {} must be a number up to 65535", name);
  }

  Result<bool> take_is_writable(bool usual) {
    if (values_.contains("rw")) return parse_switch(take("rw"));
    ENTOMB_LET(const bool is_read_only, parse_switch(take("ro", usual ? "false" : "true")));
    return !is_read_only;
  }

  [[nodiscard]] Result<> check_all_taken(const std::string& type) const {
    if (values_.empty()) return success();
    return mistake("Entomb does not support the option {} of a {} mount", quote(values_.begin()->first), type);
  }

 private:
  Variables values_;
};

// No Dockerfile can name a cache that jobs use, unless those ask for it by this name.
std::string cache_name_for(const std::string& id) {
  std::string readable = plain_path(id).substr(0, 64);
  std::ranges::replace_if(readable, [](char letter) { return std::isalnum(letter & 0xff) == 0; }, '-');
  return formatted("build-{}-{}", readable, digest_of(id).substr(7, 12));
}

class RunPlanner {
 public:
  explicit RunPlanner(const Scope& scope) : scope_(scope) {}

  Result<Run> plan() {
    const Stage& stage = scope_.stage;
    run_.env = scope_.expander.variables;
    for (const auto& argument : scope_.inputs.arguments) {
      if (is_proxy_argument(argument.first) && run_.env.insert(argument).second) run_.undeclared.insert(argument.first);
    }
    run_.cwd = stage.absolute("");
    run_.user = stage.text_of("User").empty() ? "root" : stage.text_of("User");
    // In a request, that name alone means a sandbox without users.
    if (run_.user == "job") run_.user = images_own_job;
    ENTOMB_TRY(read_flags());
    set_command();
    if (run_.argv.empty()) return mistake("its command is empty");
    return std::move(run_);
  }

 private:
  Result<> read_flags() {
    size_t mounts = 0;
    for (const auto& [name, value] : scope_.instruction.flags) {
      if (name == "mount" && ++mounts > most_run_mounts) return mistake("it has more than {} mounts", most_run_mounts);
      if (name == "mount") {
        ENTOMB_TRY(add_mount(value));
      } else if (name == "network" && (value == "none" || value == "default")) {
        run_.has_network = value == "default";
      } else if (name != "security" || value != "sandbox") {
        return mistake("Entomb does not support --{}={}", name, printable(value.substr(0, 64)));
      }
    }
    return success();
  }

  void set_command() {
    const Instruction& instruction = scope_.instruction;
    run_.argv = instruction.is_list ? instruction.words : scope_.stage.shell();
    if (instruction.is_list) return;
    if (instruction.heredocs.size() != 1 || !instruction.words.empty())
      return run_.argv.push_back(with_heredocs(instruction));
    const std::string& script = instruction.heredocs[0].content;
    if (!script.starts_with("#!")) return run_.argv.push_back(script);
    run_.argv = {"/.entomb-script"};
    mount_copy({.texts = {{prepared_name, script}}, .mode = 0755}, run_.argv[0], false);
  }

  void mount_copy(Copy copy, const std::string& target, bool is_writable) {
    const bool is_empty = copy.sources.empty() && copy.texts.empty();
    copy.to = formatted("/{}{}", prepared_name, is_empty ? "/" : "");
    copy.is_exact = true;
    run_.mounts.push_back({scope_.prepare(std::move(copy)), prepared_name, target, is_writable});
  }

  Result<> add_mount(const std::string& text) {
    ENTOMB_LET(MountOptions options, MountOptions::read(text, scope_.expander));
    const std::string type = in_lower_case(options.take("type", "bind"));
    if (type != "bind" && type != "cache" && type != "secret" && type != "tmpfs")
      return mistake("Entomb does not support mounts of the type {}", quote(type));
    const std::string written = options.take("target");
    if (written.empty() && type != "secret") return mistake("a mount needs a target");
    const std::string target = written.empty() ? "" : scope_.stage.absolute(written);
    if (!target.empty() && is_sandboxs_own(target)) return mistake("nothing can be mounted at {}", quote(target));
    if (type == "bind") ENTOMB_TRY(add_bind(options, target));
    if (type == "cache") ENTOMB_TRY(add_cache(options, target));
    if (type == "secret") ENTOMB_TRY(add_secret(options, target));
    if (type == "tmpfs") {
      options.take("size");
      mount_copy({.mode = 01777}, target, true);
    }
    return options.check_all_taken(type);
  }

  Result<> add_bind(MountOptions& options, const std::string& target) {
    ENTOMB_LET(const bool is_writable, options.take_is_writable(false));
    Copy copy{.sources = {plain_path(options.take("source"))}};
    if (const std::string from = options.take("from"); !from.empty()) {
      ENTOMB_LET(copy.from, scope_.tree_of(from));
    }
    if (copy.from && copy.sources[0].empty() && !is_writable) {
      run_.mounts.push_back({*copy.from, "", target});
    } else {
      mount_copy(std::move(copy), target, is_writable);
    }
    return success();
  }

  // Each step has a view of its own, so it needs no lock.
  Result<> add_cache(MountOptions& options, const std::string& target) {
    ENTOMB_LET(const bool is_writable, options.take_is_writable(true));
    options.take("sharing");
    CacheOwner& owner = run_.cache_owners.emplace_back();
    if (options.has("uid") || options.has("gid") || options.has("mode")) {
      ENTOMB_LET(owner.uid, options.take_id("uid"));
      ENTOMB_LET(owner.gid, options.take_id("gid"));
      ENTOMB_LET(const uint32_t permissions, parse_mode(options.take("mode", "755")));
      owner.mode = S_IFDIR | permissions;
    }
    run_.caches.push_back({cache_name_for(options.take("id", target)), target, !is_writable});
    return success();
  }

  Result<> add_secret(MountOptions& options, const std::string& target) {
    SecretMount secret{options.take("id", options.take("source", split_last_name(target).second)), target,
                       options.take("env")};
    if (secret.id.empty()) return mistake("a secret needs an id or a target");
    if (target.empty() && secret.variable.empty())
      secret.to = "/run/secrets/" + split_last_name(plain_path(secret.id)).second;
    ENTOMB_LET(secret.mode, parse_mode(options.take("mode", "400")));
    ENTOMB_LET(secret.uid, options.take_id("uid"));
    ENTOMB_LET(secret.gid, options.take_id("gid"));
    ENTOMB_LET(const bool is_required, parse_switch(options.take("required", "false")));
    if (scope_.inputs.secrets.contains(secret.id)) {
      run_.secrets.push_back(std::move(secret));
    } else if (is_required) {
      return mistake("it needs the secret {}", quote(secret.id)).with_fix("give it with --secret id=ID,src=FILE");
    }
    return success();
  }

  const Scope& scope_;
  Run run_;
};

}  // namespace

bool is_proxy_argument(std::string_view name) {
  const std::string lower = in_lower_case(name);
  return lower == "http_proxy" || lower == "https_proxy" || lower == "ftp_proxy" || lower == "no_proxy" ||
         lower == "all_proxy";
}

Result<Run> plan_run(const Scope& scope) { return RunPlanner(scope).plan(); }

}  // namespace entomb::dockerfile
