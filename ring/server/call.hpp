#pragma once

#include "core/policy/authority.hpp"
#include "ring/server/connection.hpp"

namespace entomb {

// Where workers queue what a caller has them do. A job's lane is its principal's name, which cannot hold a NUL.
inline std::string lane_of(const Caller& caller) { return '\0' + std::to_string(caller.uid); }

// One request that awaits its answer. If the client has left, answering does nothing. Use it only on the loop.
class Call : public std::enable_shared_from_this<Call> {
 public:
  // `id` is JSON, and empty for a notification.
  Call(const std::shared_ptr<Connection>& connection, std::string id, Caller from);
  Call(const Call&) = delete;

  // `result` is JSON.
  void answer(std::string_view result);
  // The pieces join up to JSON. If the first one fails, so does the call.
  void answer(PieceSource result);
  void fail(const Error& error);
  // Says that the call now waits for a job, and costs nothing meanwhile, so that the client's next ones can be read.
  void park();
  // Lets the client abandon this call, which must do nothing but watch a job, or keep some work going.
  void allow_abandoning();
  // The work also ends with the call's connection, if nothing else holds the call.
  void keep_until_answered(Ticket work) { work_ = std::move(work); }
  // Fails the connection's calls that have this id and allow it, and then answers this one.
  void abandon_other(const std::string& id);
  // Expires once nobody wants the answer any more.
  [[nodiscard]] std::weak_ptr<const void> interest() const;
  [[nodiscard]] bool is_answered() const { return answered_; }
  // Ahead of the answer. The call's id is added to `params`.
  void notify(std::string_view method, const json::object& params) const;
  [[nodiscard]] std::string notification(std::string_view method, const json::object& params) const;
  // An empty object, or the error.
  void conclude(const Result<>& outcome);
  [[nodiscard]] std::shared_ptr<Connection> connection() const { return connection_.lock(); }
  [[nodiscard]] std::string lane() const { return lane_of(caller); }

  const Caller caller;

 private:
  template <class Text>
  void send(Text text);

  std::weak_ptr<Connection> connection_;
  std::string id_;
  bool parked_ = false;
  bool answered_ = false;
  std::optional<Connection::Waits::iterator> wait_;
  Ticket work_;
};

using CallPtr = std::shared_ptr<Call>;

}  // namespace entomb
