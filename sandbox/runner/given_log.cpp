#include "sandbox/runner/given_log.hpp"

#include <sys/stat.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "sandbox/system/extended_status.hpp"

namespace entomb::launcher {
namespace {

Text decimal_time(ExtendedStatus::Time time) {
  return Text(static_cast<uint64_t>(time.seconds), ".", uint64_t{time.nanoseconds});
}

// The birth time tells apart two files that have had the same inode, as they can in a scratch folder.
Try<Text> stamp_of(int folder, const char* name, bool is_written) {
  ENTOMB_LET(const ExtendedStatus status, examine(Step::inputs, folder, name));
  const Text size = is_written ? Text(status.size) : Text("-");
  return Text(S_ISLNK(status.mode) ? "l" : "f", status.inode, ":", decimal_time(status.born).view(), "/", size.view(),
              "/", uint64_t{status.links}, ":", decimal_time(status.modified).view(), "/");
}

// The kernel's clock for files moves in ticks, so a job that rewrites a new file at once could leave its time as it is.
Try<> date_before_this_tick(const Fd& file) {
  const ExtendedStatus::Time tick = file_time_now();
  ENTOMB_LET(const ExtendedStatus status, examine(Step::inputs, file.get()));
  if (status.modified < tick || status.modified > status.changed) return success();
  const int64_t earlier = tick.seconds * second + tick.nanoseconds - 1;
  const std::array<timespec, 2> times{{{0, UTIME_OMIT}, {earlier / second, earlier % second}}};
  return check(Step::inputs, ::futimens(file.get(), times.data()));
}

// The path of the current folder from the top of its mount, whose device is given. It ends in a slash, or is empty.
Try<std::string_view> path_in_mount(dev_t device, std::array<char, PATH_MAX + 1>& path) {
  ENTOMB_TRY(check(Step::inputs, ::getcwd(path.data(), PATH_MAX) == nullptr ? -1 : 0));
  const size_t size = std::strlen(path.data());
  path[size] = '/';
  for (size_t end = 1; end <= size; ++end) {
    if (path[end] != '/') continue;
    struct stat status{};
    path[end] = '\0';
    ENTOMB_TRY(check(Step::inputs, ::stat(path.data(), &status)));
    path[end] = '/';
    if (status.st_dev == device) return std::string_view(path.data() + end + 1, size - end);
  }
  return Failure{Step::inputs, ENOENT};  // A folder above it has just been renamed.
}

iovec bytes_of(std::string_view text) { return {const_cast<char*>(text.data()), text.size()}; }

}  // namespace

Try<> GivenLog::begin(const wire::BuildOrder& order) {
  if (!file_) return success();
  devices_ = {};
  for (uint32_t i = 0; i < order.mount_count; ++i) {
    if (!order.mounts[i].is_writable_cache) continue;
    struct stat status{};
    ENTOMB_TRY(check(Step::resources, ::stat(&order.text[order.mounts[i].to], &status)));
    devices_[i] = status.st_dev;
  }
  return check(Step::resources, ::write(file_.get(), devices_.data(), sizeof devices_));
}

Try<> GivenLog::resume() {
  return file_ ? check(Step::resources, ::pread(file_.get(), devices_.data(), sizeof devices_, 0)) : success();
}

template <class Describe>
Try<> GivenLog::note(int folder, const char* name, const Describe& describe) const {
  if (!file_) return success();
  if (folder != AT_FDCWD) ENTOMB_TRY(check(Step::inputs, ::fchdir(folder)));
  struct stat place{};
  ENTOMB_TRY(check(Step::inputs, ::stat(".", &place)));
  const auto* const cache = std::ranges::find(devices_, place.st_dev);
  if (cache == devices_.end()) return success();
  if (::lseek(file_.get(), 0, SEEK_END) > static_cast<off_t>(wire::longest_given_log)) return success();

  ENTOMB_LET(const Text description, describe());
  std::array<char, PATH_MAX + 1> room;
  ENTOMB_LET(const std::string_view path, path_in_mount(place.st_dev, room));
  const Text start(static_cast<uint64_t>(cache - devices_.begin()), " ", description.view());
  constexpr char zero = '\0';
  const iovec nul = bytes_of({&zero, 1});
  const std::array parts{nul, bytes_of(start.view()), bytes_of(path), bytes_of(name), nul};
  const ssize_t written = ::writev(file_.get(), parts.data(), parts.size());
  ENTOMB_TRY(check(Step::inputs, written));
  if (static_cast<size_t>(written) != start.view().size() + path.size() + std::strlen(name) + 2)
    return Failure{Step::inputs, ENOMEM};
  return success();
}

Try<> GivenLog::note_folder(int folder, const char* name) const {
  return note(folder, name, []() -> Try<Text> { return Text("d"); });
}

Try<> GivenLog::note_link(int folder, const char* name) const {
  return note(folder, name, [&] { return stamp_of(folder, name, true); });
}

Try<> GivenLog::note_unwritten_file(int folder, const char* name, const Fd& file) const {
  return note(folder, name, [&] { return stamp_of(file.get(), "", false); });
}

Try<> GivenLog::note_file(int folder, const char* name, const Fd& file) const {
  return note(folder, name, [&]() -> Try<Text> {
    ENTOMB_TRY(date_before_this_tick(file));
    return stamp_of(file.get(), "", true);
  });
}

}  // namespace entomb::launcher
