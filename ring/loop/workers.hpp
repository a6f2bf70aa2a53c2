#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "core/base/fd.hpp"
#include "ring/loop/loop.hpp"

namespace entomb {

// With every signal blocked, so that none meant for the program is delivered to it.
Result<std::thread> start_quiet_thread(std::function<void()> body);

// Threads for work that blocks. They start on demand.
class Workers {
 public:
  static Result<std::unique_ptr<Workers>> create(Loop& loop, size_t most_threads);
  Workers(Loop& loop, size_t most_threads, Fd alarm) : loop_(loop), most_(most_threads), alarm_(std::move(alarm)) {}
  // Finishes the work that was given, but calls no more `done`.
  ~Workers();

  // Runs `work` on a thread, then `done` on the loop with what it returned. With one thread, order is kept.
  // What `work` captured is destroyed on the thread.
  template <class Work, class Done>
  void run(Work work, Done done) {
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
    add(std::make_unique<Specific>(std::move(work), std::move(done)));
  }

  // Like run(), but work that is not `heavy` is done at once, which saves two thread switches.
  template <class Work, class Done>
  void run_if(bool heavy, Work work, Done done) {
    if (heavy) return run(std::move(work), std::move(done));
    done(work());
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

 private:
  struct Task {
    virtual ~Task() = default;
    virtual void perform() = 0;
    virtual void finish() = 0;
  };

  void add(std::unique_ptr<Task> task);
  void serve();
  void deliver();

  Loop& loop_;
  const std::thread::id loop_thread_ = std::this_thread::get_id();
  size_t most_;
  Fd alarm_;
  Pending alarmed_;
  std::vector<std::thread> threads_;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::unique_ptr<Task>> waiting_;
  std::deque<std::unique_ptr<Task>> performed_;
  size_t idle_ = 0;
  bool closing_ = false;
};

}  // namespace entomb
