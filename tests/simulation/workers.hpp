#pragma once

#include <list>

#include "ring/loop/workers.hpp"
#include "tests/simulation/world.hpp"

namespace entomb::simulation {

// Does each task on the loop's own thread, at a moment of the world's choosing, and reports it at a later one.
class SimulatedWorkers final : public Workers {
 public:
  SimulatedWorkers(Loop& loop, World& world) : Workers(loop, 0, Fd()), loop_(loop), world_(world) {}
  // Destroying a task can add another.
  ~SimulatedWorkers() override {
    while (!tasks_.empty()) {
      std::list<Scheduled> dropped;
      dropped.swap(tasks_);
    }
  }

 private:
  struct Scheduled {
    std::unique_ptr<Task> task;
    Pending next;
  };

  Duration delay() { return world_.up_to(world_.one_in(10) ? 200ms : 2ms); }

  void add(std::unique_ptr<Task> task, const std::string&) override {
    const auto entry = tasks_.insert(tasks_.end(), {std::move(task), {}});
    entry->next = loop_.after(delay(), [this, entry] {
      entry->task->perform();
      entry->next = loop_.after(delay(), [this, entry] {
        const auto performed = std::move(entry->task);
        tasks_.erase(entry);
        performed->finish();
      });
    });
  }

  Loop& loop_;
  World& world_;
  std::list<Scheduled> tasks_;
};

}  // namespace entomb::simulation
