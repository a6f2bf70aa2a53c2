#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>
#include <vector>

#include "core/base/fd.hpp"
#include "ring/loop/loop.hpp"
#include "ring/loop/ticket.hpp"

namespace entomb {

// With every signal blocked, so that none meant for the program is delivered to it.
Result<std::thread> start_quiet_thread(std::function<void()> body);

// Threads for work that blocks. They start on demand.
//
// Work waits in a lane, which stands for whoever asked for it. The lane with the fewest tasks running goes next, and
// the last threads are kept for lanes that have none running, so no lane can make the others wait for long.
class Workers {
 public:
  static Result<std::unique_ptr<Workers>> create(Loop& loop, size_t most_threads);
  Workers(Loop& loop, size_t most_threads, Fd alarm) : loop_(loop), most_(most_threads), alarm_(std::move(alarm)) {}
  // Finishes the work that was given, but calls no more `done`.
  virtual ~Workers();

  // Runs `work` on a thread, then `done` on the loop with what it returned. With one thread, a lane keeps its order.
  // What `work` captured is destroyed on the thread.
  template <class Work, class Done>
  void run(Work work, Done done, const std::string& lane = {}) {
    struct Specific final : Task {
      Specific(Work work, Done done) : work(std::move(work)), done(std::move(done)) {}
      void perform() override {
        outcome.emplace((*work)());
        work.reset();
      }
      void finish() override { done(std::move(*outcome)); }
      std::optional<Work> work;
      Done done;
      std::optional<std::invoke_result_t<Work&>> outcome;
    };
    add(std::make_unique<Specific>(std::move(work), std::move(done)), lane);
  }

  // Like run(), but work that is not `heavy` is done at once, which saves two thread switches.
  template <class Work, class Done>
  void run_if(bool heavy, Work work, Done done, const std::string& lane = {}) {
    if (heavy) return run(std::move(work), std::move(done), lane);
    done(work());
  }

  // Like run_if(), for work that can be cancelled. `work` is given a std::stop_token, which it should look at often.
  template <class Work, class Done>
  Ticket start_if(bool heavy, Work work, Done done, const std::string& lane) {
    if (!heavy) {
      done(work(std::stop_token()));
      return {};
    }
    const std::stop_source stop;
    const auto withdrawn = std::make_shared<bool>(false);
    run([work = std::move(work), token = stop.get_token()]() mutable { return work(token); },
        [done = std::move(done), withdrawn](auto&& outcome) mutable {
          if (!*withdrawn) done(std::forward<decltype(outcome)>(outcome));
        },
        lane);
    const auto hurry = [stop] { stop.request_stop(); };
    return Ticket(
        [hurry, withdrawn] {
          *withdrawn = true;
          hurry();
        },
        hurry);
  }

  // For a thing whose destructor may block, such as the last fd of a full tmpfs: it is destroyed off the loop,
  // whoever drops it last. Any thread may call this. The thing must not outlive these workers.
  template <class T>
  std::shared_ptr<const T> share(T thing) {
    return {new T(std::move(thing)), [this](const T* last) {
              std::unique_ptr<const T> owned(last);
              if (std::this_thread::get_id() != loop_thread_ || closing_) return;
              run([owned = std::move(owned)] { return true; }, [](bool) {});
            }};
  }

 protected:
  struct Task {
    virtual ~Task() = default;
    virtual void perform() = 0;
    virtual void finish() = 0;
  };

  // The simulation replaces the threads here.
  virtual void add(std::unique_ptr<Task> task, const std::string& lane);

 private:
  struct Lane {
    std::deque<std::unique_ptr<Task>> waiting;
    size_t running = 0;
    uint64_t last_turn = 0;
  };
  using Lanes = std::map<std::string, Lane>;

  void start_thread();
  // The end if no task may start now. Needs the mutex.
  Lanes::iterator next_lane();
  void serve();
  void deliver();

  Loop& loop_;
  const std::thread::id loop_thread_ = std::this_thread::get_id();
  size_t most_;
  Fd alarm_;
  Pending alarmed_;
  Pending next_try_;
  std::vector<std::thread> threads_;

  std::mutex mutex_;
  std::condition_variable wake_;
  Lanes lanes_;
  size_t unfinished_ = 0;
  size_t running_ = 0;
  uint64_t turns_ = 0;
  std::deque<std::unique_ptr<Task>> performed_;
  bool closing_ = false;
};

}  // namespace entomb
