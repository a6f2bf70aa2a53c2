#pragma once

#include <map>
#include <mutex>
#include <stop_token>

#include "core/base/locked_folder.hpp"
#include "core/job/job_result.hpp"
#include "core/store/database.hpp"
#include "core/store/store_options.hpp"

namespace entomb {

// Ties a job's files to where they came from.
struct Manifest {
  std::string job;
  std::string principal;
  std::string request_digest;
  std::string commit;
  int64_t expires_ns = 0;
  std::vector<Artifact> artifacts;
};

// The private store of collected files, addressed by SHA-256. Every call blocks. Threads and processes may share it.
class Quarantine {
 public:
  // Up to this size, a file's bytes are kept in the index. Storing them then waits for the disk once, where a file of
  // its own would also wait for itself and for its folder. Such a file still counts as a whole block of 4 KiB, so
  // these bytes never come to more than a quarter of the store's capacity.
  static constexpr uint64_t largest_small_file = 1024;

  // Files on their way in. Nothing of them is in the store until commit(), and nothing stays if that never comes.
  class Intake {
   public:
    Intake(TemporaryFolder folder, std::stop_token stop) : folder_(std::move(folder)), stop_(std::move(stop)) {}
    // Copies exactly `size` bytes, and returns their digest.
    Result<std::string> add(int file, uint64_t size);
    // The two ends of add(), for a caller that writes and hashes a file itself. One file at a time.
    Result<Fd> begin_file();
    Result<> keep_file(Fd file, const std::string& digest);
    void stop_on(const std::stop_token& stop) { stop_ = stop; }

   private:
    friend class Quarantine;
    [[nodiscard]] Result<> go_on() const;
    Result<std::string> add_small(int file, uint64_t size);

    TemporaryFolder folder_;
    std::map<std::string, std::string> small_files_;  // By their digests.
    std::stop_token stop_;
  };

  struct Opened {
    Fd file;
    Artifact artifact;
  };

  explicit Quarantine(StoreOptions options) : options_(std::move(options)) {}

  // Also drops what has expired, and what a crash left. Once `stop` says so, adding and committing fail.
  Result<Intake> begin(std::stop_token stop);
  // Gives each artifact its id. Those that do not fit in the store, or in their principal's `share` of it, are moved to
  // `skipped`.
  Result<> commit(const Intake& intake, Manifest& manifest, std::optional<Size> share, std::vector<Skipped>& skipped);
  // After a commit. Making and removing an intake's folder is slow beside storing a small file, so this empties the
  // folder and keeps it for the next begin().
  void recycle(Intake intake);

  // A job that is unknown, expired or, if `principal` is given, another's, is `not_found`.
  Result<Manifest> find(const std::string& job, const std::optional<std::string>& principal = {});
  // Up to a hundred jobs whose ids begin so, without their artifacts.
  Result<std::vector<Manifest>> find_by_prefix(const std::string& start);
  // Oldest first.
  Result<std::vector<Manifest>> list();
  // `name` is an artifact's path or id. Verifying the digest is up to the reader.
  Result<Opened> open(const std::string& job, const std::string& name,
                      const std::optional<std::string>& principal = {});
  // The paths of the artifacts beneath `folder`, sorted. It is empty for all of them.
  Result<std::vector<std::string>> paths_beneath(const std::string& job, const std::string& folder,
                                                 const std::string& principal);
  // Fails if they were discarded.
  Result<> mark_adopted(const std::string& job);
  Result<> discard(const std::string& job);
  Result<> expire();
  [[nodiscard]] Size capacity() const { return options_.capacity; }

 private:
  Result<std::unique_lock<std::mutex>> connect(bool create);
  Result<Manifest> read_manifest(const std::string& job, const std::optional<std::string>& principal,
                                 const std::string* name);
  Result<> store_blob(const Intake& intake, const Artifact& artifact);
  Result<> link_blob(const Intake& intake, const std::string& digest);
  Result<Fd> open_blob(const std::string& digest);
  Result<int64_t> held_by(const std::string& principal);
  Result<> make_room(const Manifest& manifest, Size share);
  Result<> admit(const Intake& intake, Manifest& manifest, std::optional<Size> share, std::vector<Skipped>& skipped);
  Result<> release(const std::vector<std::string>& digests);
  Result<> drop_files(const std::string& job);
  Result<> forget(const std::string& job);
  Result<> drop_expired();
  Result<> drop_unrecorded(int intake);

  const StoreOptions options_;
  std::mutex mutex_;
  Fd folder_;
  Fd blobs_;
  std::unique_ptr<Database> database_;
  std::unique_ptr<TemporaryFolder> spare_folder_;
};

}  // namespace entomb
