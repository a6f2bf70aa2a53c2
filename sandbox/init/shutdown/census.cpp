#include "sandbox/init/shutdown/census.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <csignal>

#include "sandbox/system/extended_status.hpp"
#include "sandbox/system/folder.hpp"

namespace entomb::launcher {
namespace {

// Untouched until they are needed.
std::array<Census::Process, Census::most_processes> listed_processes;
std::array<Census::OpenFile, Census::most_open_files> listed_files;

using ProcText = std::array<char, 1024>;

Try<std::string_view> read_start_of(int folder, const char* path, ProcText& text) {
  ENTOMB_LET(const Fd file, open_file(Step::proc, folder, path, O_RDONLY));
  const ssize_t size = ::read(file.get(), text.data(), text.size());
  ENTOMB_TRY(check(Step::proc, size));
  return std::string_view(text.data(), static_cast<size_t>(size));
}

std::optional<uint64_t> leading_number(std::string_view text, int base = 10) {
  uint64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number, base).ec != std::errc()) return std::nullopt;
  return number;
}

std::string_view text_after(std::string_view text, std::string_view label) {
  const size_t at = text.find(label);
  text.remove_prefix(at == std::string_view::npos ? text.size() : at + label.size());
  return text;
}

// As proc(5) numbers them. The second is the process's name, which may hold anything.
enum class StatField { state = 3, parent = 4, blocked = 32, ignored = 33, caught = 34 };

std::string_view from_field(std::string_view stat, StatField field) {
  stat.remove_prefix(stat.rfind(')') + 1);
  for (int number = 2; number < static_cast<int>(field); ++number) stat = text_after(stat, " ");
  return stat;
}

bool handles_sigterm(std::string_view stat) {
  return std::ranges::any_of(std::array{StatField::blocked, StatField::ignored, StatField::caught}, [&](auto field) {
    return (leading_number(from_field(stat, field)).value_or(0) >> (SIGTERM - 1) & 1) != 0;
  });
}

// The process may end, or close the fd, while it is looked at.
Try<> unless_gone(Try<> outcome) {
  return !outcome && (outcome.error().error == ENOENT || outcome.error().error == ESRCH) ? success() : outcome;
}

bool ends_with_any(std::string_view path, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [&](std::string_view ending) { return path.ends_with(ending); });
}

// SQLite always opens its files for reading too, which a download to such a name seldom does.
bool is_database(std::string_view path, uint64_t flags) {
  return (flags & O_ACCMODE) == O_RDWR &&
         ends_with_any(path, {".db", ".sqlite", ".sqlite3", "-wal", "-shm", "-journal"});
}

// It holds a pid at most.
bool is_lock(std::string_view info, const struct stat& status) {
  constexpr off_t largest_lock = 64;
  return info.find("\nlock:") != std::string_view::npos && status.st_size <= largest_lock;
}

}  // namespace

Try<> Census::take(const StoredTrees& trees, int64_t deadline) {
  process_count_ = file_count_ = error_log_count_ = 0;
  ENTOMB_LET(const Fd proc, open_file(Step::proc, AT_FDCWD, "/proc", O_RDONLY | O_DIRECTORY));
  return for_each_name(Step::proc, proc.get(), [&](const char* name) -> Try<> {
    const auto id = static_cast<pid_t>(leading_number(name).value_or(0));
    if (id <= 1) return success();
    const Try<Fd> folder = open_file(Step::proc, proc.get(), name, O_PATH);
    return unless_gone(folder ? add_process(folder.value().get(), id, trees, deadline) : folder.error());
  });
}

Try<> Census::add_process(int folder, pid_t id, const StoredTrees& trees, int64_t deadline) {
  ProcText text;
  ENTOMB_LET(const std::string_view stat, read_start_of(folder, "stat", text));
  // Even init cannot look into a runner. If one is writing a put, the supervisor knows.
  const std::string_view name = text_after(stat, " (");
  if (name.starts_with("entomb-runner)") || name.starts_with("entomb-init)")) return success();
  if (process_count_ == most_processes) return Failure{Step::proc, E2BIG};
  Process& process = listed_processes[process_count_++];
  process = {.id = id,
             .parent = static_cast<pid_t>(leading_number(from_field(stat, StatField::parent)).value_or(0)),
             .handles_sigterm = handles_sigterm(stat)};
  if (from_field(stat, StatField::state).starts_with('Z')) return success();
  const Try<std::string_view> counts = read_start_of(folder, "io", text);
  process.has_written = !counts || leading_number(text_after(counts.value(), "syscw: ")) != 0;

  ENTOMB_TRY(add_mappings(folder, id, trees, deadline));
  ENTOMB_LET(const Fd fds, open_file(Step::proc, folder, "fdinfo", O_RDONLY | O_DIRECTORY));
  return for_each_name(Step::proc, fds.get(), [&](const char* fd) -> Try<> {
    if (now_ns() > deadline) return Failure{Step::proc, ETIMEDOUT};
    return unless_gone(add_if_written(folder, id, fd, trees));
  });
}

Try<> Census::add_if_written(int folder, pid_t id, const char* fd, const StoredTrees& trees) {
  ProcText text;
  ENTOMB_LET(const std::string_view info, read_start_of(folder, Text("fdinfo/", fd).c_str(), text));
  const uint64_t flags = leading_number(text_after(info, "flags:\t"), 8).value_or(0);
  const StoredTrees::Part* const part = trees.find(leading_number(text_after(info, "mnt_id:\t")).value_or(0));
  if (part == nullptr || (flags & (O_WRONLY | O_RDWR)) == 0) return success();

  const Text link("fd/", fd);
  struct stat status{};
  const bool is_visible = ::fstatat(folder, link.c_str(), &status, 0) == 0;
  if (is_visible && (!S_ISREG(status.st_mode) || status.st_nlink == 0 || is_lock(info, status))) return success();
  std::array<char, PATH_MAX> target;
  const ssize_t size = std::max<ssize_t>(::readlinkat(folder, link.c_str(), target.data(), target.size()), 0);
  const std::string_view path(target.data(), static_cast<size_t>(size));
  if (is_database(path, flags)) return success();

  OpenFile file{.process = id,
                .fd = static_cast<uint32_t>(leading_number(fd).value_or(0)),
                .tree = part->tree,
                .inode = leading_number(text_after(info, "\nino:\t")).value_or(0),
                .path = {}};
  if (is_log(path, file.inode)) return success();
  if (file.fd == STDERR_FILENO && error_log_count_ < error_logs_.size()) error_logs_[error_log_count_++] = file.inode;
  return add_file(file, path);
}

// A process can write through a shared mapping after it has closed the file. A link in map_files is writable if
// its file was opened for writing.
Try<> Census::add_mappings(int folder, pid_t id, const StoredTrees& trees, int64_t deadline) {
  const Try<Fd> mappings = open_file(Step::proc, folder, "map_files", O_RDONLY | O_DIRECTORY);
  if (!mappings) return success();  // It has hidden them, by making itself undumpable.
  const int links = mappings.value().get();
  return for_each_name(Step::proc, links, [&](const char* name) -> Try<> {
    if (now_ns() > deadline) return Failure{Step::proc, ETIMEDOUT};
    struct stat link{};
    if (::fstatat(links, name, &link, AT_SYMLINK_NOFOLLOW) < 0 || (link.st_mode & S_IWUSR) == 0) return success();
    std::array<char, PATH_MAX + 1> target{};
    if (::readlinkat(links, name, target.data(), PATH_MAX) < 0) return success();
    const std::string_view path = target.data();
    const Try<ExtendedStatus> status = examine(Step::proc, AT_FDCWD, target.data());
    const StoredTrees::Part* const part = status ? trees.find(status.value().mount) : nullptr;
    if (part == nullptr || is_database(path, O_RDWR) || is_log(path, status.value().inode)) return success();
    return add_file({.process = id, .fd = no_fd, .tree = part->tree, .inode = status.value().inode, .path = {}}, path);
  });
}

Try<> Census::add_file(OpenFile file, std::string_view path) {
  if (file.tree == wire::Unfinished::image && is_temporary(path)) return success();
  if (file_count_ == most_open_files) return Failure{Step::proc, E2BIG};
  std::copy_n(path.begin(), std::min(path.size(), file.path.size()), file.path.begin());
  listed_files[file_count_++] = file;
  return success();
}

void Census::note_death(pid_t process, int status) {
  if (Process* const listed = find(process); listed != nullptr && !listed->status) listed->status = status;
}

bool Census::is_log(std::string_view path, uint64_t inode) const {
  path.remove_prefix(path.rfind('/') + 1);
  if (path == "log" || path == "nohup.out" || path.ends_with(".log")) return true;
  return std::ranges::count(std::span(error_logs_).first(error_log_count_), inode) > 0;
}

std::span<const Census::OpenFile> Census::open_files() const { return std::span(listed_files).first(file_count_); }

std::span<Census::Process> Census::processes() const { return std::span(listed_processes).first(process_count_); }

Census::Process* Census::find(pid_t id) const {
  const auto process = std::ranges::find(processes(), id, &Process::id);
  return process == processes().end() ? nullptr : &*process;
}

// Only a process's parent learns how it has ended. So if that is not init, the parent's own end answers for it.
bool Census::has_ended_cleanly(const Process& process) const {
  const Process* answering = &process;
  // A pid that was used again while the list was made could close a circle.
  for (size_t step = 0; answering != nullptr && step < process_count_; ++step) {
    if (answering->status) return answering->status == 0;
    if (!answering->handles_sigterm) return false;
    answering = find(answering->parent);
  }
  return false;
}

bool Census::was_finished(const OpenFile& file) const {
  const Process* const process = find(file.process);
  require(process != nullptr);
  if (is_log({}, file.inode) || has_ended_cleanly(*process)) return true;
  // It may only have inherited the fd, as the `sleep` of a script does. Then its parent's entry decides.
  return file.fd != no_fd && !process->has_written && std::ranges::any_of(open_files(), [&](const OpenFile& other) {
           return other.process == process->parent && other.fd == file.fd && other.inode == file.inode;
         });
}

bool Census::have_all_exited_zero() const {
  return std::ranges::all_of(processes(),
                             [](const Process& process) { return process.parent != 1 || process.status == 0; });
}

}  // namespace entomb::launcher
