#pragma once

#include <vector>

#include "core/base/walk.hpp"
#include "core/job/request.hpp"
#include "core/text/glob.hpp"
#include "sandbox/supervisor/specs/file_access.hpp"
#include "sandbox/supervisor/specs/given_files.hpp"
#include "sandbox/supervisor/specs/runner_writer.hpp"

namespace entomb {

// The kernel makes the files of /proc and /sys up as they are read. They take no blocks, and claim a size of nothing or
// of one page, whatever they hold.
inline bool may_be_generated(const struct stat& status) { return status.st_blocks == 0 && status.st_size <= 65536; }
constexpr size_t most_generated_bytes = size_t{16} << 20;

// Sends one input to the runner as entries. The supervisor reads every byte, with its own rights, so the sandbox never
// holds an fd of the host, and a digest covers exactly the bytes that were staged.
class InputSender : Walker {
 public:
  // `index` comes back in a failure. Entries that are left out are noted in `warnings`. The others are checked with
  // `given`, unless that is null.
  InputSender(RunnerWriter& writer, const FileAccess& file_access, uint32_t index, std::vector<std::string>& warnings,
              const GivenFiles* given)
      : writer_(writer), file_access_(file_access), index_(index), warnings_(warnings), given_(given) {}

  Result<> send(const Input& input, const std::vector<std::string>& exclude);
  // Sends what is in an open folder to the workspace itself.
  Result<> send_contents(int folder);

 private:
  Result<> send_beneath(const Input& input, std::vector<std::string> path);
  Result<> send_bytes(std::string_view bytes, struct stat status, const std::string& name, std::string_view digest);
  Result<> send_stored(const Input& input, const Quarantine::Opened& stored, const std::string& name);
  Result<> send_stored_folder(const Input& input, const StoredFile& source, const std::string& name,
                              const Error& why_no_file);
  Result<> send_stored_at(const StoredFile& source, std::span<const std::string> path);
  Result<> send_host_path(const Input& input, Fd source, const std::string& name);
  Result<> send_file(const Fd& file, const std::string& name, const Input* input);
  Result<> send_link(const WalkEntry& entry);
  Result<> send_entry(wire::Entry::Kind kind, const struct stat* status, std::string_view name = {});
  Result<> check_place(wire::Entry::Kind kind, std::string_view name);

  Result<bool> visit(const WalkEntry& entry) override;
  Result<> leave(const WalkEntry& entry) override;

  RunnerWriter& writer_;
  const FileAccess& file_access_;
  uint32_t index_;
  std::vector<std::string>& warnings_;
  const GivenFiles* given_;
  std::string folder_{workspace_path};  // The runner's current one. It is followed only for `given_`.
  std::vector<Glob> exclude_;
};

}  // namespace entomb
