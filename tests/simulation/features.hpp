#pragma once

#include "core/job/job_result.hpp"
#include "core/store/tree_store.hpp"
#include "tests/simulation/host.hpp"

namespace entomb::simulation {

// Gives requests the fields that call for steps, and judges what those steps have done.
class Features {
 public:
  // `folder` has a repository as `repo`.
  Features(Host& host, std::string folder, bool faulty) : host_(host), folder_(std::move(folder)), faulty_(faulty) {}

  // For a job, a partner or an open sandbox.
  void add_to(Request& request);
  // For a job or an open sandbox. It judges the partner's result too.
  void judge(const Request& request, const JobResult& result);
  // Once every job has ended.
  void judge_store(TreeStore& store);

 private:
  using StoredName = std::pair<TreeStore::Kind, std::string>;

  void judge_files(const Request& request, const JobResult& result);
  void note_what_is_due(const Request& request, const JobResult& result);

  Host& host_;
  std::string folder_;
  bool faulty_;
  size_t names_ = 0;
  std::map<StoredName, bool> must_be_stored_;  // False for what must not be.
};

}  // namespace entomb::simulation
