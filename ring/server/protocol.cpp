#include "ring/server/protocol.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <boost/json/value_from.hpp>

#include "core/base/format.hpp"
#include "core/job/result_json.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

int number_for(const Error& error) {
  constexpr std::pair<ErrorCode, int> numbers[] = {{ErrorCode::parse_error, -32700},
                                                   {ErrorCode::invalid_message, -32600},
                                                   {ErrorCode::unknown_method, -32601},
                                                   {ErrorCode::invalid_request, -32602}};
  for (const auto& [code, number] : numbers) {
    if (error.is(code)) return number;
  }
  return -32000;
}

// Calls connect or bind.
Result<Fd> make_socket(const std::string& path, int flags, int (*attach)(int, const sockaddr*, socklen_t),
                       std::string_view step) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof address.sun_path) {
    return make_error(ErrorCode::usage, "the socket's path must have 1 to {} bytes", sizeof address.sun_path - 1);
  }
  path.copy(address.sun_path, path.size());
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
  if (socket && attach(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return socket;
  const int error = errno;
  return os_error(formatted("cannot {} {}", step, quote(path)), error,
                  error == ECONNREFUSED ? ErrorCode::no_server : ErrorCode::system);
}

// A killed server's socket takes connections until the kernel has torn its ring down, but it answers none.
bool is_abandoned(const std::string& path) {
  if (const auto probe = connect_to(path)) {
    ::send(probe.value().get(), "?\n", 2, MSG_NOSIGNAL);
    pollfd answer{probe.value().get(), POLLIN, 0};
    ::poll(&answer, 1, 10'000);
  }
  const auto again = connect_to(path);
  return !again && again.error().is(ErrorCode::no_server);
}

}  // namespace

std::string response_start(std::string_view id) { return formatted(R"({{"jsonrpc":"2.0","id":{},"result":)", id); }

std::string response_line(std::string_view id, std::string_view result) {
  return response_start(id).append(result).append(response_end);
}

std::string error_line(std::string_view id, const Error& error) {
  const json::object body{
      {"code", number_for(error)}, {"message", error.message}, {"data", json::object{{"code", error.code}}}};
  return formatted("{{\"jsonrpc\":\"2.0\",\"id\":{},\"error\":{}}}\n", id, json_text(body));
}

std::string notification_line(std::string_view method, std::string_view call, const json::object& params) {
  const std::string fields = json_text(params);
  return formatted("{{\"jsonrpc\":\"2.0\",\"method\":\"{}\",\"params\":{{\"call\":{},{}}}\n", method, call,
                   std::string_view(fields).substr(1));
}

json::object output_piece(const std::string& job, Stream stream, std::string_view bytes, uint64_t dropped_before) {
  json::object params{
      {"id", job}, {"stream", stream == Stream::out ? "stdout" : "stderr"}, {"dropped", dropped_before}};
  put_bytes(params, bytes);
  return params;
}

json::object to_json(const JobRecord& job) {
  const auto& [exit_code, signal, wall_ns, error] = job.ending;
  return {{"id", job.id},
          {"state", name_of(job.state)},
          {"principal", or_null(job.principal)},
          {"key", or_null(job.key)},
          {"request_digest", job.request_digest},
          {"verdict", or_null(job.verdict)},
          {"verb", or_null(job.verb)},
          {"command", job.command},
          {"submitted_ns", job.submitted_ns},
          {"labels", json::value_from(job.labels)},
          {"exit_code", exit_code ? json::value(*exit_code) : json::value()},
          {"signal", or_null(signal ? signal_name(static_cast<int>(*signal)) : "")},
          {"wall_ns", wall_ns ? json::value(*wall_ns) : json::value()},
          {"reason", or_null(error)}};
}

json::object to_json(const JobRecord& job, const Activity& now) {
  const auto nanoseconds = [](std::optional<Duration> time) { return time ? json::value(time->count()) : nullptr; };
  const auto bytes = [](std::optional<Size> size) { return size ? json::value(size->bytes) : nullptr; };
  // A job that is being prepared has left the queue, as `stats` counts it.
  const bool is_prepared = job.state == JobState::queued && now.step != name_of(JobState::queued);
  return {{"id", job.id},
          {"state", name_of(is_prepared ? JobState::running : job.state)},
          {"principal", or_null(job.principal)},
          {"key", or_null(job.key)},
          {"command", job.command},
          {"sandbox", or_null(now.sandbox)},
          {"step", now.step},
          {"age_ns", now.age.count()},
          {"wall_ns", nanoseconds(now.wall)},
          {"cpu_ns", nanoseconds(now.cpu)},
          {"memory_bytes", bytes(now.memory)},
          {"disk_bytes", bytes(now.disk)},
          {"last_output_ns", now.last_output_ns ? json::value(*now.last_output_ns) : nullptr}};
}

json::object to_json(const AuditEvent& event) {
  return {{"time_ns", event.time_ns},
          {"event", event.event},
          {"uid", event.caller.uid},
          {"pid", event.caller.pid},
          {"caller", or_null(event.caller.name)},
          {"principal", or_null(event.principal)},
          {"job", or_null(event.job)},
          {"request_digest", or_null(event.request_digest)},
          {"detail", or_null(event.detail)}};
}

json::object as_listed(const JobRecord& job) {
  json::object item = to_json(job);
  item["number"] = job.number;
  return item;
}

json::object as_listed(const AuditEvent& event) {
  json::object item = to_json(event);
  item["sequence"] = event.sequence;
  return item;
}

Result<Fd> connect_to(const std::string& path) { return make_socket(path, 0, ::connect, "reach a server at"); }

Result<Fd> listen_at(const std::string& path, mode_t mode) {
  if (struct stat present{}; ::lstat(path.c_str(), &present) == 0 && S_ISSOCK(present.st_mode)) {
    if (is_abandoned(path)) ::unlink(path.c_str());
  }
  ENTOMB_LET(Fd socket, make_socket(path, SOCK_NONBLOCK, ::bind, "listen at"));
  if (::chmod(path.c_str(), mode) < 0 || ::listen(socket.get(), SOMAXCONN) < 0)
    return os_error("cannot listen at " + quote(path));
  return socket;
}

}  // namespace entomb
