#pragma once

#include "cli/arguments.hpp"
#include "core/job/file_piece.hpp"
#include "core/store/adopt.hpp"
#include "core/text/json.hpp"
#include "ring/loop/line_reader.hpp"
#include "ring/loop/writer.hpp"

namespace entomb::cli {

// A connection to a server, with any number of calls in flight. If it breaks, every call fails.
class Client {
 public:
  using Answer = std::function<void(Result<json::value>)>;
  using Accepted = std::function<void(const Field& summary)>;

  // To --socket or $ENTOMB_SOCKET, acting for --as.
  static Result<std::unique_ptr<Client>> connect(Loop& loop, const Arguments& arguments);
  Client(Loop& loop, Fd socket, std::string as);

  // The params as JSON, ready for send(). Any thread may call this.
  [[nodiscard]] Result<std::string> encode(json::object params) const;
  // If the params have `announce`, `on_accepted` gets the job's summary before the answer comes.
  void send(std::string_view method, std::string_view params, Answer answer, Accepted on_accepted = {});
  // These turn the loop until they are done, so no callback may use them.
  Result<json::value> call(std::string_view method, json::object params = {});
  // `address` has the params that name the job.
  Result<> adopt(JobResult& result, const Destination& to, const json::object& address);

  // Whether this is the server's own user, acting as itself.
  [[nodiscard]] bool is_operator() const;
  void set_paused(bool paused) { lines_.set_paused(paused); }

  std::function<void(Stream, std::string_view bytes, uint64_t dropped_before)> on_output;
  std::function<void(FilePiece)> on_file;
  std::function<void(const Field& params)> on_step;
  std::function<void(const std::string& address)> on_listening;

 private:
  struct OpenCall {
    Answer answer;
    Accepted on_accepted;
  };

  void receive(const std::string& line);
  void take_notification(const std::string& method, const Field& params) const;
  void fail_all(const Error& error);

  Loop& loop_;
  Fd socket_;
  std::string as_;
  Writer writer_;
  LineReader lines_;
  std::map<uint64_t, OpenCall> calls_;
  uint64_t call_count_ = 0;
  std::optional<Error> broken_;
};

// A loop and a client, for a command that only makes calls.
struct Session {
  static Result<Session> open(const Arguments& arguments);
  std::unique_ptr<Loop> loop;
  std::unique_ptr<Client> client;
};

// Whether the command is meant for a server.
bool uses_server(const Arguments& arguments);

}  // namespace entomb::cli
