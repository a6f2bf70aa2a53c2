#pragma once

#include "ring/server/call.hpp"
#include "ring/server/job_book.hpp"

namespace entomb {

// Takes submissions in: bounds the queue, applies the policy, and applies it again as each job starts.
class Intake {
 public:
  static constexpr size_t most_request_bytes = size_t{256} << 20;

  struct Order {
    GivenRequest request;
    std::optional<Error> error;
    size_t size = 0;
    std::string as;
    bool detach = false;
  };

  // `policy` is the server's current one.
  Intake(Supervisor& supervisor, JobBook& book, const std::shared_ptr<const Policy>& policy, size_t most_queued)
      : supervisor_(supervisor), book_(book), policy_(policy), most_queued_(most_queued) {}

  // On a refusal, records it and fails the call. Otherwise `accepted` follows, with whether the job is new.
  void submit(const CallPtr& call, Order order, std::function<void(const JobRecord&, bool is_new)> accepted);
  // Records a refusal, and then fails the call.
  void refuse(const CallPtr& call, const std::string& principal, const Error& error, const std::string& digest = {},
              const std::string& job = {});
  // Fails if the principal may cause no more audit events.
  [[nodiscard]] Result<> check_trail(const Authority& authority) const;

  void close() { closed_ = true; }
  // Submissions that are under way are cancelled as soon as they are recorded.
  void cancel_pending() { cancelling_ = true; }
  [[nodiscard]] bool closed() const { return closed_; }
  [[nodiscard]] bool idle() const { return checking_ == 0; }

 private:
  struct Load {
    size_t jobs = 0;
    size_t bytes = 0;
  };
  struct Checked {
    Result<Submission> submission;
    std::string digest;
  };

  static Checked check(const Authority& authority, const Order& order, const std::string& secret, Size store_size);
  // A place in the queue, given back when the token is dropped.
  Result<std::shared_ptr<void>> reserve(const Authority& authority, size_t bytes);
  Result<> check_again(const Caller& caller, const Order& order, const Request& approved, Permit& permit) const;

  Supervisor& supervisor_;
  JobBook& book_;
  const std::shared_ptr<const Policy>& policy_;
  size_t most_queued_;
  // Shared with the tokens, which the supervisor can keep for longer than this lives.
  std::shared_ptr<std::pair<Load, std::map<std::string, Load>>> loads_ =
      std::make_shared<std::pair<Load, std::map<std::string, Load>>>();
  size_t checking_ = 0;
  bool closed_ = false;
  bool cancelling_ = false;
};

}  // namespace entomb
