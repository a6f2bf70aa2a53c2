#pragma once

#include "cli/server/client.hpp"

namespace entomb::cli {

// Streams stdin to an interactive job, as fast as the job reads it.
class StdinSender {
 public:
  StdinSender(Loop& loop, Client& client, Fd source);
  StdinSender(const StdinSender&) = delete;

  // `address` has the params that name the job.
  void start(json::object address);
  // If stdin could not be read, the job is cancelled, so that it sees no false end.
  [[nodiscard]] const std::optional<Error>& error() const { return error_; }

 private:
  void read_more();
  void send(std::string_view bytes);

  Client& client_;
  Fd source_;
  Reader reader_;
  json::object address_;
  std::optional<Error> error_;
};

}  // namespace entomb::cli
