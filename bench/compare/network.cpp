// What a network costs. The server is a thread, on the loopback.

#include <netinet/in.h>

#include <csignal>
#include <thread>

#include "bench/compare/compare.hpp"
#include "core/base/files.hpp"

namespace entomb::bench {
namespace {

constexpr Size download_size = gibibytes(2);

// Answers "/short" with one byte, and anything else with a download. Each connection serves one request.
class WebServer {
 public:
  WebServer() {
    ::signal(SIGPIPE, SIG_IGN);
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    auto* const name = reinterpret_cast<sockaddr*>(&address);
    if (socklen_t size = sizeof address; ::bind(listener_.get(), name, size) < 0 || ::listen(listener_.get(), 1) < 0 ||
                                         ::getsockname(listener_.get(), name, &size) < 0)
      give_up("cannot listen on the loopback");
    target = formatted("127.0.0.1:{}", ntohs(address.sin_port));
    thread_ = std::jthread([this] { serve(); });
  }
  ~WebServer() { ::shutdown(listener_.get(), SHUT_RDWR); }

  std::string target;

 private:
  void serve() const {
    const std::string block(mebibytes(1).bytes, 'x');
    while (const Fd client{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
      std::string request(4096, '\0');
      if (::read(client.get(), request.data(), request.size()) <= 0) continue;
      const bool is_short = request.starts_with("GET /short");
      const std::string head = formatted("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                                         is_short ? 1 : download_size.bytes);
      auto sent = write_all(client.get(), is_short ? head + "x" : head, "curl");
      for (uint64_t size = 0; sent && !is_short && size < download_size.bytes; size += block.size())
        sent = write_all(client.get(), block, "curl");
    }
  }

  const Fd listener_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::jthread thread_;
};

// The median times of curl on the host, in a job that uses no proxy, and in one that does.
std::array<double, 3> time_curl(const WebServer& server, const std::string& path) {
  const auto curl = [&](const char* bypassed) {
    return Argv{"/usr/bin/curl", "-qsSfo", "/dev/null", "--noproxy", bypassed, server.target + path};
  };
  Rig rig({});
  std::array<Samples, 3> times;
  for (int round = 0; round < 7; ++round) {
    times[0].time([&] { reap(spawn(curl("*"))); });
    times[1].time([&] { rig.run({.argv = curl("*"), .network = {{server.target}}}); });
    times[2].time([&] { rig.run({.argv = curl(""), .network = {{server.target}}}); });
  }
  return {times[0].percentile(50), times[1].percentile(50), times[2].percentile(50)};
}

void download_rows(const WebServer& server) {
  const auto [direct, intercepted, proxied] = time_curl(server, "/");
  const auto rate = [](double time) { return formatted("{:.2f} GiB/s", 2 / time); };
  row("a 2 GiB download by curl", rate(intercepted), "direct " + rate(direct), times(direct / intercepted));
  row("the same through the HTTP proxy", rate(proxied), "direct " + rate(direct), times(direct / proxied));
}

void request_rows(const WebServer& server) {
  constexpr int count = 2000;
  const auto [direct, intercepted, proxied] = time_curl(server, formatted("/short?[1-{}]", count));
  const auto each = [](double time) { return milliseconds(time / count); };
  row("a short request by curl on a new connection", each(intercepted), "direct " + each(direct),
      times(intercepted / direct));
  row("the same through the HTTP proxy", each(proxied), "direct " + each(direct), times(proxied / direct));
}

void opening_rows() {
  const auto engine = must(Engine::create({}));
  const std::array<Request, 2> requests{{{.network = {{"public"}}}, {}}};
  std::array<Samples, 2> opening;
  std::array<Samples, 2> whole;
  for (size_t turn = 0; turn < 400; ++turn) {
    std::string sandbox;
    std::this_thread::sleep_for(10ms);
    opening[turn % 2].time([&] { sandbox = must(engine->open(requests[turn % 2])); });
    engine->close(sandbox);
  }
  for (size_t turn = 0; turn < 800; ++turn) {
    const size_t side = turn / 100 % 2;
    whole[side].time([&] {
      const std::string sandbox = must(engine->open(requests[side]));
      run_true(*engine, sandbox);
      engine->close(sandbox);
    });
  }
  median_row("opening a sandbox with a network", opening[0], opening[1], "without");
  median_row("the same with a command and closing, back to back", whole[0], whole[1], "without");
}

}  // namespace

void compare_network() {
  const WebServer server;
  download_rows(server);
  request_rows(server);
  opening_rows();
}

// The last one must still be able to connect.
void count_open_with_network() {
  const WebServer server;
  set_open_files(20'000);
  const auto engine = must(Engine::create({.output_memory = gibibytes(32)}));
  std::vector<std::string> sandboxes;
  while (Result<std::string> sandbox = engine->open({.network = {{server.target}}}))
    sandboxes.push_back(sandbox.value());
  if (!engine->exec(sandboxes.back(), {.argv = {"curl", "-sSf", server.target + "/short"}}).succeeded())
    give_up("the last sandbox has no network");
  row("sandboxes with a network open at once, under `ulimit -n 20000`", std::to_string(sandboxes.size()), "", "");
}

}  // namespace entomb::bench
