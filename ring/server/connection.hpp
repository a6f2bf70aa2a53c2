#pragma once

#include <set>

#include "core/store/records.hpp"
#include "ring/loop/line_reader.hpp"
#include "ring/loop/writer.hpp"

namespace entomb {

// One client. After it has shut its sending side, it is still served until its calls are answered.
class Connection {
 public:
  struct Handlers {
    std::function<void(std::string line)> on_message;
    // After each write. The backlog has changed.
    std::function<void()> on_progress;
    // Called once, from the top of the loop. It may destroy the connection.
    std::function<void()> on_closed;
  };

  // Past this backlog, the client's own streamed jobs wait, and what it merely follows is dropped.
  static constexpr size_t slow_backlog = size_t{1} << 20;

  Connection(Loop& loop, Fd socket, Caller caller, size_t longest_message, Handlers handlers);

  void send(std::string line);
  void begin_call() { ++calls_; }
  void end_call();
  // While a long message is being parsed, no further one is read.
  void set_parsing(bool parsing);
  // Reads no more, and closes once the calls so far are answered.
  void finish();
  void close();

  [[nodiscard]] const Caller& caller() const { return caller_; }
  [[nodiscard]] size_t calls() const { return calls_; }
  [[nodiscard]] size_t backlog() const { return writer_.backlog(); }

  std::set<std::string> tied_jobs;      // Cancelled when it closes.
  std::set<std::string> streamed_jobs;  // Those of them that wait for it.
  uint64_t cancellations = 0;           // Lets a submission that is under way notice one.

 private:
  void regulate();
  void watch_for_hangup();

  Loop& loop_;
  Fd socket_;
  Caller caller_;
  Handlers handlers_;
  Writer writer_;
  LineReader lines_;
  size_t calls_ = 0;
  bool parsing_ = false;
  bool finishing_ = false;
  Pending hangup_check_;
  Pending closing_;
};

}  // namespace entomb
