#pragma once

#include "ring/server/call.hpp"
#include "ring/server/job_book.hpp"
#include "ring/server/message.hpp"
#include "ring/server/queue_places.hpp"

namespace entomb {

Permit permit_for(const Authority& authority, const Authority::Approved& approved, const StoreOptions& store);

// Takes requests in: it authorises each, has it recorded and queued, and authorises it again as it leaves the queue.
class Intake {
 public:
  struct Incoming {
    std::shared_ptr<const Message::Params> params;
    RequestKind kind = RequestKind::job;
    std::string sandbox_id;                        // Of a command.
    std::shared_ptr<const OpenedSandbox> sandbox;  // That one, or a fork's origin.
    std::shared_ptr<const SandboxCopy> origin;     // Of a fork.
  };
  struct Accepted {
    const JobRecord& job;
    bool is_new;                                  // If not, it is the one that has the request's key.
    std::shared_ptr<const OpenedSandbox> opened;  // Only of a sandbox.
  };
  using OnAccepted = std::function<void(const Accepted&)>;

  // `policy` is the server's current one.
  Intake(Supervisor& supervisor, JobBook& book, const std::shared_ptr<const Policy>& policy, size_t most_queued)
      : supervisor_(supervisor), book_(book), policy_(policy), places_(most_queued) {}

  // Under the policy as it is now.
  [[nodiscard]] Result<Authority> authority_of(const Caller& caller, const Message::Params& params) const;
  // On a refusal, records it and fails the call.
  void submit(const CallPtr& call, const Authority& authority, Incoming incoming, OnAccepted on_accepted);
  // Records a refusal, and then fails the call.
  void refuse(const CallPtr& call, const std::string& principal, const Error& error, const std::string& digest = {},
              const std::string& job = {});
  // For a caller that has no authority at all.
  void refuse_stranger(const CallPtr& call, const Message::Params& params, const Error& error);
  // Fails if the principal may cause no more audit events.
  [[nodiscard]] Result<> check_trail(const Authority& authority) const;
  // Fails also while the server drains.
  Result<std::shared_ptr<QueuePlaces::Place>> take_place(const Authority& authority, size_t bytes);

  void close() { closed_ = true; }
  // Submissions that are under way are cancelled as soon as they are recorded.
  void cancel_pending() { cancelling_ = true; }
  [[nodiscard]] bool closed() const { return closed_; }
  [[nodiscard]] bool is_cancelling() const { return cancelling_; }
  [[nodiscard]] bool idle() const { return checking_ == 0; }

 private:
  struct Checked {
    Result<Submission> submission;
    std::string digest;
    std::shared_ptr<const OpenedSandbox> opened;
  };
  // What the steps of one submission share.
  struct Passage {
    CallPtr call;
    Incoming incoming;
    OnAccepted on_accepted;
    std::shared_ptr<QueuePlaces::Place> place;
    std::shared_ptr<const Policy> policy;         // That which approved it.
    uint64_t cancellations;                       // Of its connection, when it came.
    std::shared_ptr<const OpenedSandbox> opened;  // Of a sandbox, once it has been approved.
  };

  static Checked check(const Authority& authority, const Incoming& incoming, const std::string& secret,
                       const StoreOptions& store);
  void record(const Passage& passage, Submission submission);
  void accept(const Passage& passage, const Accepted& accepted);
  Result<> check_again(const Caller& caller, const Incoming& incoming, const Request& approved, Permit& permit) const;
  [[nodiscard]] JobHooks hooks_for(const Passage& passage, std::shared_ptr<const Request> approved) const;

  Supervisor& supervisor_;
  JobBook& book_;
  const std::shared_ptr<const Policy>& policy_;
  QueuePlaces places_;
  size_t checking_ = 0;
  bool closed_ = false;
  bool cancelling_ = false;
};

}  // namespace entomb
