#include "sandbox/supervisor/specs/inputs.hpp"

#include <algorithm>
#include <climits>

#include "core/base/digest.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

using EntryKind = wire::Entry::Kind;

constexpr size_t deepest = 1024;
constexpr size_t most_warnings = 20;
// Opening a FIFO must not wait for a writer.
constexpr int open_flags = O_RDONLY | O_NONBLOCK;

Result<struct stat> status_of(const Fd& file) {
  struct stat status{};
  if (::fstat(file.get(), &status) < 0) return os_error("cannot examine it");
  return status;
}

struct stat new_file(bool executable, uint64_t size) {
  struct stat status{};
  status.st_mode = executable ? 0755 : 0644;
  status.st_size = static_cast<off_t>(size);
  status.st_mtim.tv_nsec = UTIME_NOW;
  return status;
}

Error only_for_files() {
  return make_error(ErrorCode::invalid_request, "it is a folder, and digest and executable apply to files");
}

}  // namespace

Result<> InputSender::send(const Input& input, const std::vector<std::string>& exclude) {
  for (const auto* patterns : {&exclude, &input.exclude}) {
    for (const std::string& pattern : *patterns) exclude_.push_back(Glob::at_any_depth(pattern));
  }
  const std::string target = target_of(input);
  if (!is_within(target, home_path)) return send_beneath(input, path_parts(target.substr(workspace_path.size())));
  ENTOMB_TRY(send_entry(EntryKind::jump, nullptr, home_path));
  ENTOMB_TRY(send_beneath(input, path_parts(target.substr(home_path.size()))));
  return send_entry(EntryKind::jump, nullptr, workspace_path);
}

// `path` starts from the runner's current folder, which is where this leaves it.
Result<> InputSender::send_beneath(const Input& input, std::vector<std::string> path) {
  std::string name;
  if (!path.empty()) {
    name = std::move(path.back());
    path.pop_back();
  }
  for (const std::string& folder : path) ENTOMB_TRY(send_entry(EntryKind::enter, nullptr, folder));
  if (const auto* bytes = std::get_if<Bytes>(&input.source)) {
    ENTOMB_TRY(send_bytes(bytes->data, new_file(input.executable.value_or(false), 0), name, input.digest));
  } else if (const auto* stored = std::get_if<StoredFile>(&input.source)) {
    const auto opened = file_access_.open(input.source);
    if (!opened) {
      ENTOMB_TRY(send_stored_folder(input, *stored, name, opened.error()));
    } else {
      ENTOMB_TRY(
          send_stored(input, opened.value(), name.empty() ? path_parts(opened.value().artifact.path).back() : name));
    }
  } else {
    ENTOMB_LET(auto opened, file_access_.open(input.source));
    ENTOMB_TRY(send_host_path(input, std::move(opened.file), name));
  }
  for (size_t i = 0; i < path.size(); ++i) ENTOMB_TRY(send_entry(EntryKind::leave, nullptr));
  return success();
}

Result<> InputSender::send_bytes(std::string_view bytes, struct stat status, const std::string& name,
                                 std::string_view digest) {
  if (!digest.empty()) ENTOMB_TRY(match_digest(digest_of(bytes), digest));
  status.st_size = static_cast<off_t>(bytes.size());
  ENTOMB_TRY(send_entry(EntryKind::file, &status, name));
  return writer_.write(bytes);
}

Result<> InputSender::send_contents(int folder) {
  ENTOMB_LET(Fd own, open_at(folder, ".", O_RDONLY | O_DIRECTORY));
  return walk(std::move(own));
}

Result<> InputSender::send_stored(const Input& input, const Quarantine::Opened& stored, const std::string& name) {
  const Artifact& artifact = stored.artifact;
  if (!input.digest.empty()) ENTOMB_TRY(match_digest(artifact.digest, input.digest));
  const struct stat status = new_file(input.executable.value_or(artifact.executable), artifact.size);
  ENTOMB_TRY(send_entry(EntryKind::file, &status, name));
  return writer_.copy(stored.file.get(), artifact.size, artifact.digest);
}

// Quarantine holds only files, so a folder is those whose paths begin with its name.
Result<> InputSender::send_stored_folder(const Input& input, const StoredFile& source, const std::string& name,
                                         const Error& why_no_file) {
  if (!why_no_file.is(ErrorCode::not_found)) return why_no_file;
  const std::vector<std::string> folder = path_parts(source.artifact);
  ENTOMB_LET(const auto paths,
             file_access_.store->paths_beneath(source.job, join(folder, "/"), file_access_.principal));
  if (paths.empty()) return why_no_file;
  if (!input.digest.empty() || input.executable) return only_for_files();
  if (!name.empty()) ENTOMB_TRY(send_entry(EntryKind::enter, nullptr, name));
  for (const std::string& whole : paths) {
    std::vector<std::string> path = path_parts(whole);
    path.erase(path.begin(), path.begin() + std::ssize(folder));
    const auto excludes = [&](const Glob& glob) { return glob.match(path) == Glob::Match::yes; };
    if (std::ranges::none_of(exclude_, excludes)) ENTOMB_TRY(send_stored_at(StoredFile{source.job, whole}, path));
  }
  return name.empty() ? success() : send_entry(EntryKind::leave, nullptr);
}

Result<> InputSender::send_stored_at(const StoredFile& source, std::span<const std::string> path) {
  ENTOMB_LET(const auto opened, file_access_.open(source));
  for (const std::string& folder : path.first(path.size() - 1))
    ENTOMB_TRY(send_entry(EntryKind::enter, nullptr, folder));
  ENTOMB_TRY(send_stored({}, opened, path.back()));
  for (size_t i = 1; i < path.size(); ++i) ENTOMB_TRY(send_entry(EntryKind::leave, nullptr));
  return success();
}

Result<> InputSender::send_host_path(const Input& input, Fd source, const std::string& name) {
  ENTOMB_LET(const struct stat status, status_of(source));
  if (!S_ISDIR(status.st_mode)) {
    // A file sent to the workspace itself keeps its own name.
    return send_file(source, name.empty() ? path_parts(std::get<HostPath>(input.source).path).back() : name, &input);
  }
  if (!input.digest.empty() || input.executable) return only_for_files();
  if (name.empty()) return walk(std::move(source));
  ENTOMB_TRY(send_entry(EntryKind::enter, nullptr, name));
  ENTOMB_TRY(walk(std::move(source)));
  return send_entry(EntryKind::leave, &status);
}

Result<> InputSender::send_file(const Fd& file, const std::string& name, const Input* input) {
  ENTOMB_LET(struct stat status, status_of(file));
  if (!S_ISREG(status.st_mode)) return make_error(ErrorCode::system, "{} is neither a file nor a folder", quote(name));
  if (input != nullptr && input->executable) {
    status.st_mode = *input->executable ? status.st_mode | 0111 : status.st_mode & ~0111U;
  }
  const std::string_view digest = input != nullptr ? std::string_view(input->digest) : "";
  if (may_be_generated(status)) {
    ENTOMB_LET(const std::string bytes, read_all(file.get(), name, most_generated_bytes));
    return send_bytes(bytes, status, name, digest);
  }
  ENTOMB_TRY(send_entry(EntryKind::file, &status, name));
  return writer_.copy(file.get(), static_cast<uint64_t>(status.st_size), digest);
}

Result<> InputSender::send_link(const WalkEntry& entry) {
  std::array<char, PATH_MAX> target;
  struct stat status = entry.status;
  status.st_size = ::readlinkat(entry.folder, entry.name().c_str(), target.data(), target.size());
  if (status.st_size < 0) return os_error("cannot read the link " + quote(join(entry.path, "/")));
  ENTOMB_TRY(send_entry(EntryKind::link, &status, entry.name()));
  return writer_.write({target.data(), static_cast<size_t>(status.st_size)});
}

Result<> InputSender::check_place(EntryKind kind, std::string_view name) {
  switch (kind) {
    case EntryKind::enter:
      return given_->check_input(folder_.append("/").append(name));
    case EntryKind::file:
    case EntryKind::link:
      return given_->check_input(formatted("{}/{}", folder_, name));
    case EntryKind::leave:
      folder_.resize(folder_.rfind('/'));
      break;
    case EntryKind::jump:
      folder_ = name;
      break;
    case EntryKind::go:
      break;
  }
  return success();
}

Result<> InputSender::send_entry(EntryKind kind, const struct stat* status, std::string_view name) {
  if (given_ != nullptr) ENTOMB_TRY(check_place(kind, name));
  wire::Entry entry{.kind = kind, .input = index_};
  if (status != nullptr) {
    entry.mode = status->st_mode;
    entry.size = static_cast<uint64_t>(status->st_size);
    entry.modified = status->st_mtim;
  }
  return writer_.write(entry, name);
}

Result<bool> InputSender::visit(const WalkEntry& entry) {
  for (const Glob& glob : exclude_) {
    ENTOMB_TRY(file_access_.go_on());
    if (glob.match(entry.path) == Glob::Match::yes) return false;
  }
  ENTOMB_TRY(file_access_.go_on());
  if (entry.path.size() > deepest) return make_error(ErrorCode::system, "it is more than {} folders deep", deepest);
  const mode_t mode = entry.status.st_mode;
  if (S_ISDIR(mode)) {
    ENTOMB_TRY(send_entry(EntryKind::enter, nullptr, entry.name()));
  } else if (S_ISLNK(mode)) {
    ENTOMB_TRY(send_link(entry));
  } else if (S_ISREG(mode)) {
    const Fd file(::openat(entry.folder, entry.name().c_str(), open_flags | O_NOFOLLOW | O_CLOEXEC | O_NOCTTY));
    if (!file) return os_error("cannot open " + quote(join(entry.path, "/")));
    ENTOMB_TRY(send_file(file, entry.name(), nullptr));
  } else if (warnings_.size() < most_warnings) {
    warnings_.push_back(formatted("inputs[{}]: left out {}, which is a socket, a FIFO or a device", index_,
                                  quote(join(entry.path, "/"))));
  }
  return S_ISDIR(mode);
}

Result<> InputSender::leave(const WalkEntry& entry) { return send_entry(EntryKind::leave, &entry.status); }

}  // namespace entomb
