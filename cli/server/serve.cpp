#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>

#include "cli/commands.hpp"
#include "cli/environment.hpp"
#include "cli/option_flags.hpp"
#include "core/base/format.hpp"
#include "ring/loop/signals.hpp"
#include "ring/server/server.hpp"

namespace entomb::cli {
namespace {

// sd_notify(3), without libsystemd, which does not link statically.
void notify_systemd(std::string_view state) {
  const auto name = variable("NOTIFY_SOCKET");
  if (!name) return;
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t size = name->copy(address.sun_path, sizeof address.sun_path);
  if (name->starts_with('@')) address.sun_path[0] = '\0';
  const Fd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ::sendto(socket.get(), state.data(), state.size(), MSG_DONTWAIT, reinterpret_cast<const sockaddr*>(&address),
           static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + size));
}

Result<ServerOptions> server_options(const Arguments& arguments) {
  ServerOptions options{.socket = arguments.last("--socket").value_or(""),
                        .policy = arguments.last("--policy").value_or("")};
  if (arguments.has("--private")) {
    if (arguments.has("--socket") || arguments.has("--policy"))
      return make_error(ErrorCode::usage, "--private has one client, so it takes no --socket and no --policy");
    options.owner.reset(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3));
    if (!options.owner) return os_error("cannot use standard input");
    ::unsetenv("NOTIFY_SOCKET");  // It is the owner's.
  } else if (options.socket.empty()) {
    return make_error(ErrorCode::usage, "serve needs --socket PATH");
  }
  if (arguments.has("--policy") && options.policy.empty()) return make_error(ErrorCode::usage, "--policy is empty");
  ENTOMB_LET(options.supervisor, supervisor_options(arguments));
  ENTOMB_TRY(read_flag(arguments, "--max-queue", parse_count, options.most_queued));
  ENTOMB_TRY(read_flag(arguments, "--max-connections", parse_count, options.most_connections));
  if (options.most_queued == 0 || options.most_connections == 0)
    return make_error(ErrorCode::usage, "--max-queue and --max-connections must be above 0");
  return options;
}

}  // namespace

Result<int> serve_command(const Arguments& arguments) {
  ENTOMB_LET(ServerOptions options, server_options(arguments));
  ENTOMB_LET(const auto loop, Loop::create());
  // A log that nobody reads must not stall the server. The audit trail has what it drops.
  Writer log(*loop, STDERR_FILENO);
  const auto write_log = [&](json::object line) {
    line.emplace("time_ns", wall_time_ns());
    if (log.backlog() < size_t{4} << 20) log.write(json_line(std::move(line)));
  };
  std::unique_ptr<Server> server;
  int stops = 0;
  ENTOMB_LET(const auto signals, Signals::watch(*loop, {SIGINT, SIGTERM, SIGHUP}, [&](int signal) {
               if (signal == SIGHUP) return server->reload();
               notify_systemd("STOPPING=1");
               ++stops == 1 ? server->drain() : server->cancel_all();
             }));
  ENTOMB_LET(server, Server::start(*loop, std::move(options), write_log));
  notify_systemd("READY=1");
  loop->run_until([&] { return server->finished() || server->abandoned() || stops > 2; });
  if (server->abandoned()) return 0;  // Destroying it kills every job.
  const Pending patience = loop->after(std::chrono::seconds(5), [] {});
  loop->run_until([&] { return !patience || stops > 2 || (server->flushed() && log.backlog() == 0); });
  return stops > 2 ? 1 : 0;
}

}  // namespace entomb::cli
