#pragma once

#include <functional>
#include <set>

#include "core/base/walk.hpp"
#include "core/store/spool.hpp"
#include "core/text/glob.hpp"

namespace entomb {

// Takes a dead job's files into quarantine. The tree is hostile, but nothing changes it any more. What
// its user cannot read is skipped, so use it with the rights of the files' owners.
class Collector : Walker {
 public:
  // What ends the work early.
  struct Patience {
    Clock::time_point deadline;
    std::stop_token stop;
    // For finding the files, not for copying them. It is CPU time, so that a busy host does not find fewer.
    std::optional<Duration> search;
  };

  // `share` is that of the job's principal in the store. Make it on the thread that will use it.
  Collector(Quarantine& store, const Limits& limits, std::optional<Size> share, Patience patience);

  // Takes the spool's file as `name`. It must come before any other.
  void take_spool(Spool& spool, const std::string& name);
  // Collects what matches `patterns` beneath the folder `root`. `prefix`, such as "~/", goes before paths and patterns.
  void collect(int root, const std::vector<std::string>& patterns, std::string_view prefix);
  // The same for the root of the job, which is taken even if it is read-only.
  void collect_from_root(int root, const std::vector<std::string>& patterns, std::string_view prefix);
  // Calls `collecting`, which may take no more than this, nor more than is left of the collector's own limits.
  void with_room_for(Size bytes, uint64_t files, const std::function<void()>& collecting);
  // Nothing at or beneath this path is collected from now on.
  void reserve(std::string path) { paths_.insert(std::move(path)); }
  // Sets the result's `artifacts` and `skipped`, and its `error` if Entomb could not do its part.
  void finish(JobResult& result);

 private:
  struct Pattern {
    std::string text;
    Glob glob;
    bool matched = false;
  };

  Result<bool> visit(const WalkEntry& entry) override;
  [[nodiscard]] bool is_out_of_patience() const;
  [[nodiscard]] bool is_of_host(int fd) const;
  Result<Glob::Match> match(const WalkEntry& entry);
  bool may_enter(const WalkEntry& entry, const std::string& path);
  void take(const WalkEntry& entry, const std::string& path);
  Result<std::string> store(int file, uint64_t size);
  void skip(const std::string& path, std::string_view reason);

  Quarantine& store_;
  uint64_t bytes_left_;
  uint64_t most_files_;
  std::optional<Size> share_;
  Patience patience_;
  std::optional<Duration> search_end_;  // On the thread's CPU clock.
  std::vector<Pattern> patterns_;
  std::string prefix_;
  std::optional<uint64_t> root_mount_;  // Only while it collects from there.
  std::optional<Quarantine::Intake> intake_;
  std::set<std::string> paths_;
  std::vector<Artifact> artifacts_;
  std::vector<Skipped> skipped_;
  uint64_t unlisted_ = 0;
  std::optional<Error> error_;
};

}  // namespace entomb
