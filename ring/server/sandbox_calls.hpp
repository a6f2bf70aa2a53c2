#pragma once

#include "ring/server/job_calls.hpp"

namespace entomb {

// The calls on open sandboxes: open, exec, put, get, snapshot, fork, network, forward and close. A sandbox and each of
// its commands are jobs in the book, so the other calls work on them too. Each `job` must be what the book has just
// given.
class SandboxCalls {
 public:
  using Params = std::shared_ptr<Message::Params>;

  SandboxCalls(Supervisor& supervisor, JobBook& book, Intake& intake, JobCalls& jobs)
      : supervisor_(supervisor), book_(book), intake_(intake), jobs_(jobs) {}

  void open(const CallPtr& call, const Authority& authority, const Params& params);
  void exec(const CallPtr& call, const Authority& authority, const JobRecord& job, const Params& params);
  // A put or a get. It begins once the policy has allowed it and the trail has it.
  void transfer(const CallPtr& call, const Authority& authority, const JobRecord& job, const Params& params);
  void snapshot(const CallPtr& call, const Authority& authority, const JobRecord& job, const std::string& name);
  void fork(const CallPtr& call, const Authority& authority, const JobRecord& job, const Params& params);
  void set_rules(const CallPtr& call, const Authority& authority, const JobRecord& job,
                 const std::vector<std::string>& allow);
  // It lasts until the call is abandoned, its client leaves, or the sandbox ends.
  void forward(const CallPtr& call, const Authority& authority, const JobRecord& job, const Message::Params& params);
  void close(const CallPtr& call, const Authority& authority, const JobRecord& job, const std::string& save);
  // After a reload. It cuts off each sandbox that has a rule which its principal has lost, and ends the forwards that
  // could no longer be asked for.
  void take_back_networks();

 private:
  // The keys of the sandboxes that each principal holds or is opening. One without a key has an empty one.
  using Holdings = std::map<std::string, std::multiset<std::string>>;
  // One entry of the holdings, for as long as this lives. It may outlive its SandboxCalls.
  class Holding;
  struct Transfer {
    CallPtr call;
    Params params;
    std::string sandbox;
    Supervisor::Reach reach;
    std::shared_ptr<QueuePlaces::Place> place;
  };
  struct Known {
    std::shared_ptr<const OpenedSandbox> opened;
    std::shared_ptr<const Holding> holding;
    std::shared_ptr<const Message::Params> params;  // Those that it was opened with.
    Caller opener;
    std::vector<std::string> rules;  // Its principal's own, as they are now.
    std::vector<std::weak_ptr<Call>> forwards;
  };

  Result<std::shared_ptr<const Holding>> hold(const Authority& authority, const std::string& key);
  void submit(const CallPtr& call, const Authority& authority, Intake::Incoming incoming,
              std::shared_ptr<const Holding> holding);
  void take_back_network(const std::string& id, Known& sandbox);
  void answer_once_open(const CallPtr& call, const Intake::Accepted& accepted);
  [[nodiscard]] Result<std::shared_ptr<const OpenedSandbox>> find_open(const JobRecord& job) const;
  void put(const Transfer& transfer);
  void get(const Transfer& transfer);

  Supervisor& supervisor_;
  JobBook& book_;
  Intake& intake_;
  JobCalls& jobs_;
  std::shared_ptr<Holdings> holdings_ = std::make_shared<Holdings>();
  std::unordered_map<std::string, Known> sandboxes_;  // By id, until they have a result.
};

}  // namespace entomb
