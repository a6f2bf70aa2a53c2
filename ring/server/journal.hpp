#pragma once

#include "core/store/records.hpp"
#include "ring/loop/workers.hpp"

namespace entomb {

// The records, off the loop. Operations run and finish in the order they were given. Those that gather while one commit
// is under way share the next, so a busy server pays for one sync, not one each.
class Journal {
 public:
  // While `has_slack` holds, steps wait a moment for others to share their commit with.
  Journal(Loop& loop, Records records, std::unique_ptr<Workers> thread, std::function<bool()> has_slack)
      : loop_(loop), has_slack_(std::move(has_slack)), records_(std::move(records)), thread_(std::move(thread)) {}

  // `done` gets what `operation` returned once that is on disk, or an error and nothing changed. `operation` may run
  // twice.
  template <class Operation, class Done>
  void run(Operation operation, Done done) {
    using Outcome = std::invoke_result_t<Operation&, Records&>;
    const auto outcome = std::make_shared<std::optional<Outcome>>();
    add({[outcome, operation = std::move(operation)](Records& records) mutable -> Result<> {
           const Outcome& performed = outcome->emplace(operation(records));
           return performed ? Result<>(success()) : performed.error();
         },
         [outcome, done = std::move(done)](const std::optional<Error>& error) mutable {
           if (error || !*outcome) return done(Outcome(error.value_or(Error())));
           done(std::move(**outcome));
         }});
  }

  [[nodiscard]] bool is_gone() const { return records_.is_gone(); }
  [[nodiscard]] bool idle() const { return !committing_ && waiting_.empty(); }

 private:
  struct Step {
    std::function<Result<>(Records&)> perform;
    std::function<void(const std::optional<Error>&)> finish;
    std::optional<Error> error;
  };
  void add(Step step);
  void schedule();
  void commit();
  void perform(std::vector<Step>& steps);

  Loop& loop_;
  std::function<bool()> has_slack_;
  Records records_;
  std::vector<Step> waiting_;
  bool committing_ = false;
  Pending soon_;
  std::unique_ptr<Workers> thread_;
};

}  // namespace entomb
