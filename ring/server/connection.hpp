#pragma once

#include <map>
#include <set>
#include <variant>

#include "core/store/audit_event.hpp"
#include "ring/loop/lifeline.hpp"
#include "ring/loop/line_reader.hpp"
#include "ring/loop/ticket.hpp"
#include "ring/loop/writer.hpp"
#include "ring/server/piece_source.hpp"
#include "ring/server/turns.hpp"

namespace entomb {

class Call;

// What the connections of one uid make the server hold, all together.
struct Account {
  explicit Account(Loop& loop);

  size_t unsent_bytes = 0;
  size_t calls = 0;  // Unanswered, or with an answer that is still to be made.
  Turns long_messages;
  Turns copies;  // Of running jobs' output, by their bytes.
};

// One client. After it has shut its sending side, it is still served until its calls are answered.
//
// A client that asks for more than it reads is slowed down: its next message is read only while it is within its own
// bounds, and either within a small allowance or its uid within its share.
class Connection {
 public:
  struct Handlers {
    std::function<void(std::string line)> on_message;
    // After each write. The backlog has changed.
    std::function<void()> on_progress;
    // Called once, from the top of the loop. It may destroy the connection.
    std::function<void()> on_closed;
  };

  // Past this backlog, the client's own streamed jobs wait.
  static constexpr size_t slow_backlog = size_t{1} << 20;

  Connection(Loop& loop, Fd socket, Caller caller, std::shared_ptr<Account> account, size_t longest_message,
             Handlers handlers);
  Connection(const Connection&) = delete;
  ~Connection();

  // Both go out in the order of these calls. A source gives whole lines in the end; if it fails, the connection closes.
  void send(std::string line);
  void send(PieceSource source);
  // For the source that is being sent, if it must copy `bytes` now, which could grow to `most_bytes` while it waits.
  // Calls `then` once the uid has room for the copy, and keeps that room until the source has ended.
  void await_room_to_copy(size_t bytes, size_t most_bytes, const std::function<void()>& then);
  // A call is being worked on from its beginning until it is parked, to wait for a job, or ends.
  void begin_call();
  void park_call();
  void end_call(bool parked);
  // While a long message is being parsed, no further one is read.
  void set_parsing(bool parsing);
  // Reads no more, and closes once the calls so far are answered.
  void finish();
  void close();

  [[nodiscard]] const Caller& caller() const { return caller_; }
  [[nodiscard]] bool has_too_many_calls() const;
  // Bytes that are made and not yet sent.
  [[nodiscard]] size_t backlog() const { return writer_.backlog() + queued_bytes_; }
  // What it merely follows is then dropped.
  [[nodiscard]] bool is_far_behind() const { return is_past(1); }
  [[nodiscard]] bool flushed() const { return outbox_.empty() && writer_.backlog() == 0; }
  // How long it has left all that was sent unread.
  [[nodiscard]] Duration stalled_for() const;
  // How long it has had a turn that another connection is waiting for.
  [[nodiscard]] Duration in_the_way_for() const;

  // The calls that its client may abandon, by their ids. A job's watcher lasts as long as its call's entry here.
  using Waits = std::multimap<std::string, std::shared_ptr<std::shared_ptr<Call>>>;
  Waits waits;

  std::set<std::string> tied_jobs;           // Cancelled when it closes.
  std::set<std::string> gets;                // So are these.
  std::map<std::string, Ticket> image_work;  // Its pulls and exports, which end with it too.
  std::set<std::string> streamed_jobs;       // Those of both that wait for it.
  std::set<std::string> owed_for;            // The principals whose results it has been sent since it was last flushed.
  uint64_t cancellations = 0;                // Lets a submission that is under way notice one.

 private:
  void write(std::string bytes);
  void send_queued();
  void take_piece(Result<Piece> piece);
  void note_growth(size_t size);
  [[nodiscard]] bool is_past(size_t factor) const;
  void update_account(size_t bytes, size_t calls);
  void regulate();
  void watch_for_hangup();

  Loop& loop_;
  Fd socket_;
  Caller caller_;
  std::shared_ptr<Account> account_;
  Handlers handlers_;
  Writer writer_;
  std::deque<std::variant<std::string, PieceSource>> outbox_;
  size_t queued_bytes_ = 0;
  bool awaiting_piece_ = false;
  bool sending_ = false;
  Clock::time_point last_progress_;
  size_t calls_ = 0;
  size_t parked_calls_ = 0;
  size_t charged_bytes_ = 0;  // What account_ has of this connection.
  size_t charged_calls_ = 0;
  std::unique_ptr<Turns::Turn> long_message_;
  std::unique_ptr<Turns::Turn> copy_;
  bool parsing_ = false;
  bool finishing_ = false;
  Pending hangup_check_;
  Pending closing_;
  LineReader lines_;
  Lifeline lifeline_;
};

}  // namespace entomb
