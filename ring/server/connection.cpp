#include "ring/server/connection.hpp"

#include <poll.h>
#include <sys/socket.h>

#include "core/base/format.hpp"
#include "ring/server/protocol.hpp"

namespace entomb {
namespace {

// Any connection may have this much, of bytes unsent or of a message, and of calls, whatever its uid's others hold.
constexpr size_t allowed_bytes = size_t{256} << 10;
constexpr size_t allowed_calls = 100;

// For one connection.
constexpr size_t far_behind_bytes = size_t{8} << 20;
constexpr size_t most_calls = 20'000;
constexpr size_t most_unsent_answers = 30'000;
constexpr size_t most_calls_in_work = 64;

// For all connections of one uid.
constexpr size_t share_of_bytes = size_t{32} << 20;
constexpr size_t share_of_calls = 200'000;
constexpr size_t share_of_long_messages = 4;

}  // namespace

Account::Account(Loop& loop) : long_messages(loop, share_of_long_messages), copies(loop, share_of_bytes) {}

Connection::Connection(Loop& loop, Fd socket, Caller caller, std::shared_ptr<Account> account, size_t longest_message,
                       Handlers handlers)
    : loop_(loop),
      socket_(std::move(socket)),
      caller_(std::move(caller)),
      account_(std::move(account)),
      handlers_(std::move(handlers)),
      writer_(loop, socket_.get(),
              [this] {
                last_progress_ = Clock::now();
                send_queued();
                handlers_.on_progress();
              }),
      lines_(loop, socket_.get(), longest_message,
             {handlers_.on_message,
              [this, longest_message] {
                long_message_.reset();
                send(error_line("null", make_error(ErrorCode::too_large, "a message is longer than {}",
                                                   to_string(Size{longest_message}))));
              },
              [this](int) { finish(); }, [this](size_t size) { note_growth(size); }}) {}

Connection::~Connection() { update_account(0, 0); }

void Connection::send(std::string line) {
  if (closing_) return;
  queued_bytes_ += line.size();
  outbox_.emplace_back(std::move(line));
  send_queued();
}

void Connection::send(PieceSource source) {
  if (closing_) return;
  outbox_.emplace_back(std::move(source));
  send_queued();
}

void Connection::write(std::string bytes) {
  if (writer_.backlog() == 0) last_progress_ = Clock::now();
  writer_.write(std::move(bytes));
}

// A source may give its piece at once, or send something itself. Either comes back here, and is left to this loop.
void Connection::send_queued() {
  if (std::exchange(sending_, true)) return;
  while (!outbox_.empty() && !awaiting_piece_ && !closing_ && writer_.error() == 0) {
    if (auto* line = std::get_if<std::string>(&outbox_.front())) {
      queued_bytes_ -= line->size();
      write(std::move(*line));
      outbox_.pop_front();
      continue;
    }
    if (writer_.backlog() > allowed_bytes) break;
    awaiting_piece_ = true;
    const PieceSource source = std::get<PieceSource>(outbox_.front());  // The last piece removes the original.
    source(lifeline_.tie([this](Result<Piece> piece) { take_piece(std::move(piece)); }));
  }
  sending_ = false;
  if (flushed()) owed_for.clear();
  regulate();
}

void Connection::take_piece(Result<Piece> piece) {
  awaiting_piece_ = false;
  if (!piece) return close();
  write(std::move(piece.value().text));
  if (piece.value().last) {
    outbox_.pop_front();
    copy_.reset();
  }
  send_queued();
}

void Connection::await_room_to_copy(size_t bytes, size_t most_bytes, const std::function<void()>& then) {
  if (bytes <= allowed_bytes) return then();
  copy_ = std::make_unique<Turns::Turn>(account_->copies, most_bytes, then);
  if (copy_->granted()) then();
}

void Connection::begin_call() {
  ++calls_;
  regulate();
}

void Connection::park_call() {
  ++parked_calls_;
  regulate();
}

void Connection::end_call(bool parked) {
  --calls_;
  if (parked) --parked_calls_;
  regulate();
}

bool Connection::has_too_many_calls() const {
  return calls_ > most_calls || (calls_ > allowed_calls && account_->calls > share_of_calls);
}

void Connection::set_parsing(bool parsing) {
  parsing_ = parsing;
  if (!parsing) long_message_.reset();
  regulate();
}

void Connection::note_growth(size_t size) {
  if (size < allowed_bytes || long_message_) return;
  long_message_ = std::make_unique<Turns::Turn>(account_->long_messages, 1, [this] { regulate(); });
  regulate();
}

void Connection::finish() {
  finishing_ = true;
  regulate();
}

void Connection::close() {
  lines_.set_paused(true);
  ::shutdown(socket_.get(), SHUT_RDWR);
  if (!closing_) closing_ = loop_.after({}, handlers_.on_closed);
}

Duration Connection::stalled_for() const { return writer_.backlog() == 0 ? Duration() : Clock::now() - last_progress_; }

Duration Connection::in_the_way_for() const {
  const auto of = [](const auto& turn) { return turn ? turn->in_the_way_for() : Duration(); };
  return std::max(of(long_message_), of(copy_));
}

bool Connection::is_past(size_t factor) const {
  return backlog() > factor * far_behind_bytes ||
         (backlog() > allowed_bytes && account_->unsent_bytes > factor * share_of_bytes);
}

void Connection::update_account(size_t bytes, size_t calls) {
  account_->unsent_bytes += bytes - std::exchange(charged_bytes_, bytes);
  account_->calls += calls - std::exchange(charged_calls_, calls);
}

void Connection::regulate() {
  update_account(backlog(), calls_ + outbox_.size());
  if (closing_ || writer_.error() != 0 || (finishing_ && calls_ == 0 && flushed())) return close();
  // At twice the backlog at which output is dropped, so that a client that follows a flood can still cancel it.
  const bool reads_too_little = is_past(2) || outbox_.size() > most_unsent_answers ||
                                (outbox_.size() > allowed_calls && account_->calls > share_of_calls);
  const bool awaits_turn = long_message_ && !long_message_->granted();
  lines_.set_paused(finishing_ || parsing_ || awaits_turn || reads_too_little ||
                    calls_ - parked_calls_ > most_calls_in_work);
  // In these two states no read or write may come that would notice the client's end.
  if (!finishing_ && !awaits_turn) {
    hangup_check_.reset();
  } else if (!hangup_check_) {
    watch_for_hangup();
  }
}

// io_uring's poll cannot tell a half-closed socket from a closed one.
void Connection::watch_for_hangup() {
  if (pollfd state{socket_.get(), 0, 0}; ::poll(&state, 1, 0) > 0) return close();
  hangup_check_ = loop_.after(std::chrono::milliseconds(100), [this] { watch_for_hangup(); });
}

}  // namespace entomb
