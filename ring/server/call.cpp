#include "ring/server/call.hpp"

#include "core/base/format.hpp"
#include "ring/server/protocol.hpp"

namespace entomb {

Call::Call(const std::shared_ptr<Connection>& connection, std::string id, Caller from)
    : caller(std::move(from)), connection_(connection), id_(std::move(id)) {
  connection->begin_call();
}

template <class Text>
void Call::send(Text text) {
  const auto client = connection();
  if (!client || std::exchange(answered_, true)) return;
  const CallPtr self = shared_from_this();  // Its entry may be its last owner.
  work_.reset();
  if (wait_) client->waits.erase(*std::exchange(wait_, {}));
  if (!id_.empty()) client->send(std::move(text));
  client->end_call(parked_);
}

void Call::allow_abandoning() {
  if (const auto client = connection(); client && !wait_)
    wait_ = client->waits.emplace(id_, std::make_shared<CallPtr>(shared_from_this()));
}

void Call::abandon_other(const std::string& id) {
  const auto client = connection();
  if (!client) return;
  for (auto other = client->waits.find(id); other != client->waits.end(); other = client->waits.find(id))
    CallPtr(*other->second)->fail(make_error(ErrorCode::cancelled, "the call was abandoned"));
  answer("{}");
}

std::weak_ptr<const void> Call::interest() const {
  if (answered_ || connection_.expired()) return {};
  if (wait_) return (*wait_)->second;
  return connection_;
}

void Call::park() {
  if (const auto client = connection(); client && !std::exchange(parked_, true)) client->park_call();
}

std::string Call::notification(std::string_view method, const json::object& params) const {
  return notification_line(method, id_.empty() ? "null" : id_, params);
}

void Call::notify(std::string_view method, const json::object& params) const {
  if (const auto client = connection()) client->send(notification(method, params));
}

void Call::answer(PieceSource result) {
  send(
      PieceSource([result = std::move(result), id = id_, begun = std::make_shared<bool>(false)](const TakePiece& take) {
        result([id, is_first = !std::exchange(*begun, true), take](Result<Piece> piece) {
          if (!piece) return take(is_first ? Piece{error_line(id, piece.error())} : std::move(piece));
          if (is_first) piece.value().text.insert(0, response_start(id));
          if (piece.value().last) piece.value().text += response_end;
          take(std::move(piece));
        });
      }));
}

void Call::answer(std::string_view result) { send(response_line(id_, result)); }
void Call::fail(const Error& error) { send(error_line(id_, error)); }
void Call::conclude(const Result<>& outcome) { outcome ? answer("{}") : fail(outcome.error()); }

}  // namespace entomb
