#include "sandbox/runner/staging.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <climits>

namespace entomb::launcher {
namespace {

using EntryKind = wire::Entry::Kind;

// Untouched until it is needed, so that it costs an idle sandbox nothing.
std::array<char, size_t{128} << 10> buffer;

std::array<timespec, 2> times_of(const wire::Entry& entry) { return {{{0, UTIME_OMIT}, entry.modified}}; }

// A later input replaces what an earlier one put there.
template <class Create>
int create_anew(const char* name, Create create) {
  const int status = create();
  return status < 0 && errno == EEXIST && ::unlink(name) == 0 ? create() : status;
}

Try<> enter(const char* name, const GivenLog& given) {
  if (::mkdir(name, 0755) < 0 && errno != EEXIST) return Failure{Step::inputs, errno};
  ENTOMB_LET(const Fd folder, open_file(Step::inputs, AT_FDCWD, name, O_PATH | O_DIRECTORY | O_NOFOLLOW));
  ENTOMB_TRY(given.note_folder(AT_FDCWD, name));
  return check(Step::inputs, ::fchdir(folder.get()));
}

Try<> leave(const wire::Entry& entry) {
  if (entry.mode != 0) {
    ENTOMB_TRY(check(Step::inputs, ::chmod(".", entry.mode & 0777)));
    ENTOMB_TRY(check(Step::inputs, ::utimensat(AT_FDCWD, ".", times_of(entry).data(), 0)));
  }
  return check(Step::inputs, ::chdir(".."));
}

Try<> stage_file(RunnerStream& stream, const wire::Entry& entry, const char* name, const GivenLog& given) {
  const auto create = [&] { return ::open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, entry.mode & 0777); };
  ENTOMB_LET(const Fd file, own(Step::inputs, create_anew(name, create)));
  ENTOMB_TRY(stream.copy_to(file.get(), entry.size));
  ENTOMB_TRY(check(Step::inputs, ::futimens(file.get(), times_of(entry).data())));
  return given.note_file(AT_FDCWD, name, file);
}

Try<> stage_link(RunnerStream& stream, const wire::Entry& entry, const char* name, const GivenLog& given) {
  std::array<char, PATH_MAX> target;
  if (entry.size >= target.size()) return Failure{Step::inputs, ENAMETOOLONG};
  ENTOMB_TRY(stream.read(target.data(), entry.size));
  target[entry.size] = '\0';
  ENTOMB_TRY(check(Step::inputs, create_anew(name, [&] { return ::symlink(target.data(), name); })));
  ENTOMB_TRY(check(Step::inputs, ::utimensat(AT_FDCWD, name, times_of(entry).data(), AT_SYMLINK_NOFOLLOW)));
  return given.note_link(AT_FDCWD, name);
}

Try<> stage(RunnerStream& stream, const wire::Entry& entry, const GivenLog& given) {
  std::array<char, NAME_MAX + 1> name;
  if (entry.name_size >= name.size()) return Failure{Step::inputs, ENAMETOOLONG};
  ENTOMB_TRY(stream.read(name.data(), entry.name_size));
  name[entry.name_size] = '\0';
  switch (entry.kind) {
    case EntryKind::enter:
      return enter(name.data(), given);
    case EntryKind::leave:
      return leave(entry);
    case EntryKind::file:
      return stage_file(stream, entry, name.data(), given);
    case EntryKind::link:
      return stage_link(stream, entry, name.data(), given);
    case EntryKind::jump:
      return check(Step::inputs, ::chdir(name.data()));
    case EntryKind::go:
      break;
  }
  return success();
}

}  // namespace

Try<std::span<const char>> RunnerStream::take(uint64_t most) {
  if (unread_.empty()) {
    const ssize_t size = receive_message(socket_, buffer.data(), buffer.size(), passed_);
    if (size <= 0) return Failure{Step::inputs, size == 0 ? EPIPE : errno};
    unread_ = std::span(buffer).first(static_cast<size_t>(size));
  }
  const auto taken = unread_.first(std::min<uint64_t>(most, unread_.size()));
  unread_ = unread_.subspan(taken.size());
  return taken;
}

Try<> RunnerStream::read(void* destination, size_t size) {
  for (auto* at = static_cast<char*>(destination); size > 0;) {
    ENTOMB_LET(const auto bytes, take(size));
    at = std::copy(bytes.begin(), bytes.end(), at);
    size -= bytes.size();
  }
  return success();
}

Try<> RunnerStream::copy_to(int file, uint64_t size) {
  while (size > 0) {
    ENTOMB_LET(auto bytes, take(size));
    size -= bytes.size();
    while (!bytes.empty()) {
      const ssize_t written = ::write(file, bytes.data(), bytes.size());
      ENTOMB_TRY(check(Step::inputs, written));
      bytes = bytes.subspan(static_cast<size_t>(written));
    }
  }
  return success();
}

Try<> stage_inputs(RunnerStream& stream, const GivenLog& given) {
  for (wire::Entry entry;;) {
    ENTOMB_TRY(stream.read(&entry, sizeof entry));
    if (entry.kind == EntryKind::go) return success();
    if (const auto staged = stage(stream, entry, given); !staged)
      return Failure{Step::inputs, staged.error().error, entry.input};
  }
}

}  // namespace entomb::launcher
