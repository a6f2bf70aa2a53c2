#pragma once

#include <string>
#include <vector>

#include "core/job/request.hpp"
#include "sandbox/wire.hpp"

namespace entomb {

// All that must be fixed before a sandbox is built. Requests with equal blueprints can use each other's sandboxes.
struct Blueprint {
  struct Attachment {
    std::string field;  // Where the request names it.
    std::string from;
    std::string to;
    wire::Mount::Kind kind = wire::Mount::Kind::read_only;
    bool folder = true;
    uint64_t device = 0;
    uint64_t inode = 0;
    auto operator<=>(const Attachment&) const = default;
  };

  Size workspace = Limits().workspace;
  uint64_t files = Limits().files;
  bool piped_stdin = false;
  bool pinned = false;
  std::vector<Attachment> attachments;  // By target, so that a parent comes before what is mounted inside it.

  auto operator<=>(const Blueprint&) const = default;
};

// Looks each mount source up on the host, so with mounts it can block.
Result<Blueprint> draw_blueprint(const Request& request, bool piped_stdin);

// The bytes of a wire::Order.
std::string build_order(const Blueprint& blueprint, uint64_t group);
std::string release_order(uint64_t group);

}  // namespace entomb
