#pragma once

#include "sandbox/wire/wire.hpp"

// What the supervisor says to the keeper and to the launcher.
namespace entomb::wire {

// On cgroup v2 the jobs' groups are in this folder, which holds the limit on them all. Their inits are beside it.
constexpr const char* v2_jobs_folder = "jobs";

constexpr size_t max_hierarchies = 4;
constexpr size_t max_mounts = 72;

// The fds that the keeper is executed with.
constexpr int launcher_socket = 3;
constexpr int launcher_binary = 4;
constexpr int state_lock = 5;  // Only if the supervisor keeps records.

// The first message to the keeper: the host ids of every job. For an ordinary user who has a range, it carries a user
// namespace that holds both.
struct Identity {
  uid_t uid = 0;
  gid_t gid = 0;
  bool privileged = false;  // The supervisor is root, and jobs are not.
  // What id 1 of a sandbox that has a range is on the host. Both are 0 if there is no range.
  uid_t first_uid = 0;
  gid_t first_gid = 0;

  [[nodiscard]] constexpr bool has_range() const { return first_uid != 0; }
};

// The second, which the keeper passes on to the launcher. It carries a folder fd for each cgroup hierarchy.
struct Hierarchies {
  bool unified = false;  // cgroup v2.
  bool limit_swap = false;
  // A resident init may use one memory group for many jobs: its peak can be reset, and on v1 it counts only memory.
  bool can_keep_memory_group = false;
  // Which of the folders serves each purpose, or -1.
  int memory = -1;
  int pids = -1;
  int cpu_usage = -1;
  int cpu_quota = -1;
  std::array<char, 32> folder_name{};
  // On v1, the options for mounting the hierarchies that runtimes look for. That of the memory controller comes first.
  std::array<std::array<char, 128>, max_hierarchies> views{};
};

// Where init shows a helper what a job has written: N/upper has its changes to mount N, and `root_changes`/upper those
// to the root. With `plain_targets`, nothing can have moved or covered this folder.
constexpr const char* kept_layers = "/dev/pts";
constexpr const char* root_changes = "root";

// Of the home of a user other than `job`, in folders and in bytes.
constexpr size_t deepest_home = 6;
constexpr size_t longest_home = 100;

// The uppermost folder of a fork's cache, as it was in the fork's origin. A layer does not keep that one's owner.
struct Top {
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint32_t mode = 0;  // With its type, so that 0 stands for none.
  auto operator<=>(const Top&) const = default;
};

struct Mount {
  enum class Kind : uint8_t {
    read_only,
    overlay,
    scratch,   // Takes the place of the workspace's tmpfs. If there is one, it comes first.
    image,     // Takes the place of the root.
    writable,  // Only for a volume, or a helper.
  };
  // The last two each take the order's next fd.
  enum class Origin : uint8_t { host, closed_sandbox, detached };
  uint64_t device = 0;  // What the supervisor found at `from`.
  uint64_t inode = 0;
  uint32_t from = 0;  // Offsets into BuildOrder::text.
  uint32_t to = 0;
  uint32_t layers = 0;  // Unless it is 0, the source is an overlay of these folders of `from`, as its lowerdir.
  Top top;
  Kind kind = Kind::read_only;
  Origin origin = Origin::host;
  bool folder = false;
  bool is_cache = false;
  bool is_volume = false;
  bool is_writable_cache = false;  // Its changes are to be stored.
  // Its mount point must be part of the read-only root: the launcher's, or that which init makes of an image.
  bool in_root = false;
  bool in_image = false;
};

// Every later message to the launcher begins with this.
enum class OrderKind : uint8_t { build, release };

// Carries the new sandbox's control socket, and then its mounts' fds. It is sent without the unused end of `text`.
struct BuildOrder {
  OrderKind kind = OrderKind::build;
  bool open = false;  // It will run further commands, each in a cgroup of its own.
  bool piped_stdin = false;
  bool is_fork = false;          // Its places keep their owners.
  bool is_bare = false;          // It has no places: a build's step finds only what its image has.
  bool blank_workspace = false;  // It starts without what the image has there.
  bool image_is_on_host =
      false;  // The image holds only the writable folders, and the rest of the root is the launcher's.
  bool is_on_watched_disk = false;
  bool plain_targets = false;  // No mount point may be reached through a link.
  bool pinned = false;
  uint32_t cpu_thousandths = 0;  // Unless it is 0, the share of the processors that the whole sandbox may use.
  bool proxied = false;
  bool intercepted = false;     // Programs that know of no proxy get its network too.
  uint16_t member = 0;          // Its number in its group, or 0.
  bool explained = false;       // Init is to witness what its commands are denied.
  bool covers_cgroups = false;  // One of the mounts is at /sys, or in /sys/fs.
  bool resident = false;        // After each job its init waits, and can be told to build the next sandbox itself.
  uint64_t group = 0;           // Names its cgroup in each hierarchy.
  uint64_t root_key = 0;        // Equal for orders that can have the same root.
  WorkspaceCaps workspace;      // Until the main command brings its own.
  Users users;
  uint32_t home = 0;      // Unless it is 0, the offset of the user's own home, to which /home/job then leads.
  uint32_t hostname = 0;  // Likewise, of a host name other than the usual one.
  int image = -1;         // Which of the mounts is one.
  uint32_t mount_count = 0;
  std::array<Mount, max_mounts> mounts{};
  std::array<char, 60000> text;

  [[nodiscard]] Ipv4 own_address() const { return address_of_member(member == 0 ? 1 : member); }
  [[nodiscard]] bool has_image_root() const { return image >= 0 && !image_is_on_host; }
  [[nodiscard]] bool has_writable_root() const { return has_image_root() && users.is_machine(); }
  [[nodiscard]] bool has_scratch() const { return mount_count > 0 && mounts[0].kind == Mount::Kind::scratch; }
};

// Removes the cgroups of an init that is gone.
struct ReleaseOrder {
  OrderKind kind = OrderKind::release;
  uint64_t group = 0;
};

}  // namespace entomb::wire
