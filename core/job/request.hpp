#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "core/base/result.hpp"
#include "core/job/inherited.hpp"
#include "core/text/units.hpp"

namespace entomb {

constexpr std::string_view workspace_path = "/workspace";
constexpr std::string_view home_path = "/home/job";
constexpr std::string_view default_search_path = "/usr/local/bin:/usr/bin:/bin";
// For root, and in an image that has no PATH.
constexpr std::string_view search_path_with_sbin = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
// As a `user`: an image's account of that name, with its own groups. "job" alone is Entomb's.
constexpr std::string_view images_own_job = "job:";
constexpr size_t max_mounts = 64;
constexpr std::string_view patch_name = "changes.patch";  // The artifact that `diff` makes.
constexpr std::string_view partner_folder = "partner";    // Among a job's artifacts, those of its partner.
// An open sandbox has this `wall`, unless it asks for another.
constexpr Duration usual_sandbox_wall = std::chrono::hours(1);

// What a host may be unable to enforce, and a request may therefore waive.
enum class Control { memory, pids, cpu, workspace, files, users, cpus };
constexpr std::string_view control_names[] = {"memory", "pids", "cpu", "workspace", "files", "users", "cpus"};
constexpr std::string_view name_of(Control control) { return control_names[static_cast<size_t>(control)]; }

enum class OnOutputLimit { truncate, kill };
// Whether the whole tree ends, or only the process that the kernel picks.
enum class OnMemoryLimit { kill, kill_process };

struct Limits {
  Inherited<Duration> wall = by_default<Duration>(std::chrono::minutes(10));
  std::optional<Duration> cpu;
  Inherited<Size> memory = by_default(gibibytes(2));
  Inherited<uint64_t> pids = by_default<uint64_t>(1024);
  Inherited<Size> stack = by_default(mebibytes(8));
  Size workspace = gibibytes(1);
  uint64_t files = 250'000;
  std::optional<Size> output;  // Unset: 1 MiB is kept, and a caller that streams gets everything.
  Inherited<OnOutputLimit> on_output_limit = by_default(OnOutputLimit::truncate);
  Inherited<OnMemoryLimit> on_memory_limit = by_default(OnMemoryLimit::kill);
  Size artifacts = mebibytes(256);
  uint64_t artifact_files = 10'000;
  Inherited<Duration> grace = by_default<Duration>(std::chrono::seconds(1));
  std::vector<unsigned> cores;
  // Of its network: at once, and bytes both ways together.
  uint64_t connections = 64;
  Size traffic = gibibytes(10);
  Duration idle = std::chrono::minutes(10);  // How long an open sandbox may go without a command.
  // No field of the JSON. It is set when a policy has a ceiling on `stack`.
  std::optional<Size> hard_stack;
  Size disk;                 // Unless it is 0, the job's files are on disk, and this takes the place of `workspace`.
  std::optional<Cpus> cpus;  // The share of the processors that the job may use at any moment.

  // How long a command's result waits for its background processes to close its stdout and stderr.
  Inherited<Duration> linger = by_default(Duration());

  // How far a job may raise its `stack`. Unset: as far as Entomb itself may.
  [[nodiscard]] std::optional<Size> stack_ceiling() const { return stack.is_given() ? stack.get() : hard_stack; }
  [[nodiscard]] Size kept_output() const { return output.value_or(mebibytes(1)); }
};

struct Bytes {
  std::string data;
};

struct HostPath {
  std::string path;
};

// An earlier job's file, in quarantine.
struct StoredFile {
  std::string job;
  std::string artifact;  // Its path or its id.
};

using Source = std::variant<Bytes, HostPath, StoredFile>;

struct Input {
  Source source;
  std::optional<std::string> to;  // A host path or an artifact defaults to its base name.
  std::optional<bool> executable;
  std::string digest;
  std::vector<std::string> exclude;
};

struct Mount {
  std::string from;
  std::optional<std::string> to;  // Defaults to `from`. A relative one is in the workspace.
};

struct Repo {
  std::string url;
  std::string ref = "HEAD";
  uint64_t depth = 0;  // Of the history; 0 for all of it.
  bool submodules = false;
  bool overlay = false;
  // For the fetch from a URL, and not for the job.
  std::string credential;              // A host file.
  std::vector<std::string> addresses;  // Private ones that its host may resolve to.
  std::vector<std::string> refs;       // Further branches, tags or commits that the checkout is to know.
};

struct Network {
  std::vector<std::string> allow;  // See Rule. With none, the job has no way out.
  std::string group;               // The principal's sandboxes that have the same one reach each other.
  std::string hostname;
  bool no_variables = false;  // The job gets none of the variables that name the proxy and the certificates.

  [[nodiscard]] bool is_wanted() const { return !allow.empty() || !group.empty(); }
};

struct Warm {
  std::vector<std::string> python;  // Modules. With none, the job starts cold.
};

struct Cache {
  std::string name;
  std::string to;  // A relative one is in the workspace.
  bool read_only = false;
  bool is_private = false;  // It is writable, and the changes are thrown away.
  std::string from;         // The principal whose cache it is, if that is another.

  [[nodiscard]] bool is_stored() const { return !read_only && !is_private && from.empty(); }
};

// A principal's sandboxes that name the same one at the same time share its files.
struct Volume {
  std::string name;
  std::string to;  // A relative one is in the workspace.
  bool read_only = false;
  bool is_file = false;  // It is one file, and no folder.
};

struct TerminalSize {
  static constexpr uint64_t most = 10'000;  // Of either.
  uint64_t rows = 24;
  uint64_t columns = 80;
  [[nodiscard]] bool is_valid() const { return rows >= 1 && rows <= most && columns >= 1 && columns <= most; }
};

struct Request {
  std::vector<std::string> argv;
  std::string verb;  // In place of argv: a server's policy supplies the command.
  std::map<std::string, std::string> params;
  std::map<std::string, std::string> env;
  std::string cwd;
  std::optional<Source> standard_input;
  std::optional<Repo> repo;
  std::vector<Input> inputs;
  std::vector<std::string> exclude;  // Applies to every folder in `inputs`.
  std::vector<Mount> mounts;
  std::vector<Mount> overlays;
  std::string scratch;
  std::vector<std::string> collect;
  bool diff = false;
  Limits limits;
  std::set<Control> waive;
  std::string key;
  std::string principal;
  std::map<std::string, std::string> labels;
  Network network;
  bool explain = false;  // The result is to list what the sandbox kept from the job.
  Warm warm;
  std::string image;  // See ImageRef. Without one, the root is made of the host's /usr.
  // For a pull from a registry, and not for the job. They are as those of Repo.
  std::string image_credential;
  std::vector<std::string> image_addresses;
  std::string user;  // "job", or NAME or UID with an optional :GROUP or :GID.
  std::string save;  // The name of the image that the job's files become.
  std::vector<Cache> caches;
  std::vector<std::string> discard;        // Of "stdout" and "stderr", those that go to /dev/null.
  std::string stdout_artifact;             // The name under which stdout goes into quarantine.
  std::shared_ptr<const Request> partner;  // A second job. Each one's stdout is the other's stdin.
  bool transcript = false;                 // The result's stdout is to hold what the two said.
  std::optional<TerminalSize> terminal;    // It is stdin, stdout and stderr, and what it shows is the result's stdout.
  std::vector<std::string> preload;        // Host files and folders that are read into the page cache beforehand.
  std::vector<Volume> volumes;
  bool ends_with_partner = false;  // Once that has ended, it has `limits.grace` to do so too.

  [[nodiscard]] bool is_root() const {
    return user.starts_with("root:") || user.starts_with("0:") || user == "root" || user == "0";
  }
  // Whether its sandbox is to be a machine, which has a root.
  [[nodiscard]] bool names_user() const { return !user.empty() && user != "job"; }
  [[nodiscard]] bool is_on_disk() const { return !scratch.empty() || limits.disk.bytes > 0; }
  [[nodiscard]] bool discards(std::string_view stream) const;
  // Whether it may leave files in quarantine.
  [[nodiscard]] bool has_artifacts() const;
};

// Checks all that can be known without looking at the host. The error names the field.
Result<> validate(const Request& request);

Result<> check_user(std::string_view user);
Result<> check_rules(const std::vector<std::string>& allow);

bool is_remote(std::string_view repository_url);
// The path that a file:// URL stands for, as git reads it. Any other text stays as it is.
std::string without_file_scheme(std::string_view repository_url);

// Makes the host paths absolute against the current folder.
void resolve_paths(Request& request);

// The normalised absolute path, as the job sees it, of one that may be relative to the workspace, or
// begin with ~/ for the job's home.
std::string job_path(std::string_view path);
std::string target_of(const Input& input);
std::string target_of(const Mount& mount);
// Here ~/ is where a program looks for its caches: root's own home, in an image.
std::string target_of(const Cache& cache, const Request& request);
// Whether nothing may be mounted at this normalised path.
bool is_sandboxs_own(std::string_view target);

}  // namespace entomb
