#include "ring/supervisor/disk_guard.hpp"

#include "core/base/format.hpp"

namespace entomb {
namespace {

constexpr Duration between_looks = std::chrono::milliseconds(20);
// What another frees can hide what a sandbox takes, so none goes without a walk for longer than this.
constexpr Duration between_routine_walks = std::chrono::seconds(5);

uint64_t growth_from(uint64_t before, uint64_t now) { return now - std::min(before, now); }

}  // namespace

Ticket DiskGuard::watch(Sandbox sandbox) {
  const auto watched = watched_.insert(watched_.end(), Watched{std::move(sandbox)});
  if (!std::exchange(is_looking_, true)) look();
  return Ticket([this, watched] { watched_.erase(watched); });
}

// In a lane that no principal can have, so that it waits for nobody's work.
void DiskGuard::look() {
  look_ = workers_.start_if(
      true, [folder = folder_](const std::stop_token&) { return DiskRoom::of(folder.c_str()); },
      [this](const DiskRoom& room) { take(room); }, std::string(1, '\0'));
}

void DiskGuard::take(const DiskRoom& room) {
  const DiskRoom before = last_room_.value_or(room);
  last_room_ = room;
  const Clock::time_point now = Clock::now();
  for (Watched& watched : watched_) {
    watched.growth.bytes.bytes += growth_from(before.used_bytes(), room.used_bytes());
    watched.growth.files += growth_from(before.used_files(), room.used_files());
    const bool is_due = now >= watched.latest_walk ||
                        (now >= watched.earliest_walk && !watched.at_most().is_within(watched.sandbox.limit));
    if (is_due && !watched.is_walked && !watched.is_stopped) walk(watched);
  }
  if (room.is_below_floor())
    free_room(room, room.used_bytes() > before.used_bytes() || room.used_files() > before.used_files());
  is_looking_ = !watched_.empty();
  if (is_looking_) {
    next_look_ = loop_.after(between_looks, [this] { look(); });
  } else {
    last_room_.reset();
  }
}

void DiskGuard::walk(Watched& watched) {
  watched.is_walked = true;
  const auto measure = [probe = watched.sandbox.probe, limit = watched.sandbox.limit](const std::stop_token&) {
    return probe->measure(limit);
  };
  const auto take = [&watched, began = Clock::now(), growth = watched.growth](const Result<DiskUse>& use) {
    const Clock::time_point now = Clock::now();
    watched.is_walked = false;
    watched.earliest_walk = now + (now - began);
    watched.latest_walk = now + std::max(between_routine_walks, 20 * (now - began));
    if (watched.is_stopped) return;
    watched.is_stopped = !use || !use.value().is_within(watched.sandbox.limit);
    if (!use) return watched.sandbox.on_lost(use.error().with_field("limits.disk"));
    watched.measured = use.value();
    watched.sandbox.on_measured(use.value());
    watched.growth = {Size{watched.growth.bytes.bytes - growth.bytes.bytes}, watched.growth.files - growth.files};
    if (watched.is_stopped) watched.sandbox.on_excess(use.value());
  };
  watched.walk = workers_.start_if(true, measure, take, watched.sandbox.lane);
}

// The largest goes first. The next waits for its files to be removed, unless the disk keeps filling.
void DiskGuard::free_room(const DiskRoom& room, bool has_grown) {
  const bool is_urgent = room.is_below_floor(2) && has_grown;
  if (!is_urgent && Clock::now() < next_loss_) return;
  Watched* largest = nullptr;
  bool are_all_measured = true;
  for (Watched& watched : watched_) {
    if (watched.is_stopped) continue;
    const bool is_out_of_date = watched.growth.bytes.bytes > room.floor_bytes() / 2;
    if (is_out_of_date && !watched.is_walked) walk(watched);
    are_all_measured &= !is_out_of_date;
    if (largest == nullptr || watched.measured.bytes > largest->measured.bytes) largest = &watched;
  }
  if (largest == nullptr || !(are_all_measured || is_urgent)) return;
  largest->is_stopped = true;
  next_loss_ = Clock::now() + std::chrono::seconds(5);
  largest->sandbox.on_lost(make_error(ErrorCode::store_full, "the state folder's file system is nearly full")
                               .with_fix("free some of it, or run fewer jobs with --disk at once"));
}

}  // namespace entomb
