#pragma once

#include <list>

#include "core/base/disk_room.hpp"
#include "ring/loop/workers.hpp"
#include "sandbox/supervisor/probes/disk_use.hpp"

namespace entomb {

// Watches the sandboxes that keep their files in the state folder, since only root could give them quotas.
//
// It asks the file system how full it is 50 times a second, which costs nothing. It walks a sandbox's files whenever
// the file system has grown by as much as that sandbox had left, and otherwise now and then.
class DiskGuard {
 public:
  struct Sandbox {
    std::shared_ptr<const DiskProbe> probe;
    DiskUse limit;
    std::string lane;
    // One of these is called, once at most. The second is for the sandbox that must go, since the disk is nearly full.
    std::function<void(const DiskUse&)> on_excess;
    std::function<void(const Error&)> on_lost;
    std::function<void(const DiskUse&)> on_measured;  // After each walk.
  };

  DiskGuard(Loop& loop, Workers& workers, std::string folder)
      : loop_(loop), workers_(workers), folder_(std::move(folder)) {}

  Ticket watch(Sandbox sandbox);

 private:
  struct Watched {
    Sandbox sandbox;
    DiskUse measured;
    DiskUse growth;  // Of the whole file system, since that walk began.
    Clock::time_point earliest_walk;
    Clock::time_point latest_walk;
    bool is_walked = false;
    bool is_stopped = false;
    Ticket walk;

    [[nodiscard]] DiskUse at_most() const {
      return {Size{measured.bytes.bytes + growth.bytes.bytes}, measured.files + growth.files};
    }
  };

  void look();
  void take(const DiskRoom& room);
  void walk(Watched& watched);
  void free_room(const DiskRoom& room, bool has_grown);

  Loop& loop_;
  Workers& workers_;
  std::string folder_;
  std::list<Watched> watched_;
  std::optional<DiskRoom> last_room_;  // Unset while nothing is watched.
  Clock::time_point next_loss_;
  bool is_looking_ = false;
  Pending next_look_;
  Ticket look_;
};

}  // namespace entomb
