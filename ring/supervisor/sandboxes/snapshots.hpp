#pragma once

#include <deque>

#include "ring/supervisor/steps/context.hpp"
#include "sandbox/supervisor/reports/unfinished.hpp"

namespace entomb {

// Stores the files of an open sandbox, for one order after another. Each order waits for a place among the jobs. Only
// then are the sandbox's processes paused, and only until its files have been read.
class Snapshots {
 public:
  struct Order {
    enum class Kind {
      snapshot,
      fork,   // It has no name, and takes the caches too.
      close,  // No command may be running, and the background processes are ended first.
    };
    Kind kind = Kind::snapshot;
    std::string name;  // A close that has none stores nothing, and only waits for its turn.
    Copied done;
  };
  static constexpr size_t most_orders = 1000;

  explicit Snapshots(StepContext& context) : context_(context) {}
  Snapshots(const Snapshots&) = delete;

  void add(Order order);
  // For the reports of the main command.
  void take_report(const wire::Report& report, PassedFds& fds);
  // The sandbox is ending, so every order fails.
  void give_up();
  [[nodiscard]] bool is_idle() const { return orders_.empty(); }

 private:
  void begin();
  [[nodiscard]] Result<> check(const Order& order) const;
  // `then` is called only if init has succeeded.
  void ask_init(wire::Instruction::Kind kind, const char* what, std::function<void(PassedFds&)> then);
  void wait_for_place();
  void pause();
  void store_next();
  void resume();
  void finish(Result<SandboxCopy> outcome);

  StepContext& context_;
  std::deque<Order> orders_;
  std::function<void(const wire::Report&, PassedFds&)> on_answer_;

  // These are of the first order.
  UnfinishedTrees unfinished_;
  std::deque<TreeRecipe> recipes_;  // The image's, and then those of the caches.
  SandboxCopy copy_;
  bool is_paused_ = false;
  Ticket place_;
  Ticket work_;
  Pending next_;
};

}  // namespace entomb
