#pragma once

#include <string>
#include <vector>

#include "core/job/host_access.hpp"
#include "core/job/plan.hpp"
#include "sandbox/supervisor/specs/sandbox_files.hpp"
#include "sandbox/wire/launcher.hpp"

namespace entomb {

// All that must be fixed before a sandbox is built. Requests with equal specs can use each other's sandboxes.
struct SandboxSpec {
  struct Attachment {
    std::string field;  // Where the request names it.
    std::string from;
    std::string to;
    wire::Mount::Kind kind = wire::Mount::Kind::read_only;
    std::optional<HostAccess::Use> use = HostAccess::Use::mount;  // Unset: Entomb's own, which needs no grant.
    std::shared_ptr<const SandboxFiles> owner;                    // If set, `from` is a path of that closed sandbox.
    std::shared_ptr<const Fd> detached;                           // If set, the source is this detached mount.
    bool folder = true;
    uint64_t device = 0;
    uint64_t inode = 0;
    std::string writable_cache;  // Its name, if it is one whose changes are to be stored.
    std::string layers;          // See wire::Mount.
    wire::Top top;
    bool is_cache = false;
    bool is_volume = false;
    bool is_on_host = false;  // See Tree.
    auto operator<=>(const Attachment&) const = default;
  };

  bool open = false;  // It will run further commands.
  bool piped_stdin = false;
  wire::Users users;
  std::string home;  // See JobUser.
  // These are as in wire::BuildOrder.
  bool is_fork = false;
  bool is_bare = false;
  bool blank_workspace = false;
  bool is_on_watched_disk = false;
  bool plain_targets = false;
  bool pinned = false;
  uint32_t cpu_thousandths = 0;
  bool proxied = false;
  bool intercepted = false;
  uint16_t member = 0;
  std::string hostname;  // Empty for the usual one.
  bool explained = false;
  std::vector<Attachment> attachments;  // By target, so that a parent comes before what is mounted inside it.
  bool resident = false;                // Its init stays after a job, and builds the next sandbox itself.
  std::string principal;                // Whose jobs a resident init serves. It must come last: see Pool::borrow().

  // Whether the normalised path lies in one of the writable folders that init adds.
  [[nodiscard]] bool has_place_for(std::string_view path) const;
  // Whether it holds something that only one job may use, or that should not be kept.
  [[nodiscard]] bool is_single_use() const;
  auto operator<=>(const SandboxSpec&) const = default;
};

// All of a spec that is known without looking at the host. `attachments` are a helper's own.
SandboxSpec spec_for(const Request& request, const Plan& plan, std::vector<SandboxSpec::Attachment> attachments);

// Whether the normalised path lies in one of the folders that every job can write to.
bool is_in_writable_folder(std::string_view path);

// The bytes of a wire::BuildOrder. The fds that go with it are added to `fds`.
std::string build_order(const SandboxSpec& spec, uint64_t group, std::vector<Fd>& fds);

}  // namespace entomb
