#pragma once

#include <sys/socket.h>
#include <sys/stat.h>

#include <csignal>

#include "core/base/files.hpp"
#include "ring/server/protocol.hpp"
#include "tests/support/system_test.hpp"

namespace entomb::test {

// A raw connection to the control socket.
class Line {
 public:
  explicit Line(const std::string& path) : socket_(std::move(connect_to(path).value())) {}
  explicit Line(Fd socket) : socket_(std::move(socket)) {}
  void send(const std::string& text) const { (void)write_all(socket_.get(), text, "the socket"); }
  void call(int id, const std::string& method, const std::string& params = "{}") const {
    send(R"({"jsonrpc": "2.0", "id": )" + std::to_string(id) + R"(, "method": ")" + method + R"(", "params": )" +
         params + "}\n");
  }
  // Empty at the end.
  // It peeks first, so as to take nothing beyond the line.
  [[nodiscard]] std::string next_text() const {
    std::string text;
    std::array<char, 4096> block;
    for (ssize_t size = 0; (size = ::recv(socket_.get(), block.data(), block.size(), MSG_PEEK)) > 0;) {
      const size_t end = std::string_view(block.data(), size).find('\n');
      const bool is_whole = end != std::string_view::npos;
      text.append(block.data(), is_whole ? end : size);
      require(::recv(socket_.get(), block.data(), is_whole ? end + 1 : size, 0) > 0, "recv");
      if (is_whole) break;
    }
    return text;
  }
  [[nodiscard]] Document next() const { return Document(next_text()); }
  // Reads and drops this many lines, however long, and returns their bytes. Nothing may follow them.
  [[nodiscard]] uint64_t skip_lines(size_t count) const {
    std::string block(size_t{1} << 20, '\0');
    uint64_t bytes = 0;
    for (ssize_t size = 0; count > 0 && (size = ::read(socket_.get(), block.data(), block.size())) > 0; bytes += size) {
      const std::string_view piece(block.data(), size);
      for (size_t at = piece.find('\n'); at != piece.npos; at = piece.find('\n', at + 1)) --count;
    }
    EXPECT_EQ(count, 0U) << "the connection ended";
    return bytes;
  }
  void shut() const { ::shutdown(socket_.get(), SHUT_WR); }

 private:
  Fd socket_;
};

// The server runs as the test's user, in a folder that its clients can enter.
class ServerTest : public SystemTest {
 protected:
  void TearDown() override {
    if (server_) stop();
    SystemTest::TearDown();
  }

  void serve(Words flags = {}, Launch launch = {}) {
    flags.insert(flags.begin(), {"serve", "--socket", "sock", "--state", "state"});
    launch.cgroup = group_;
    server_.emplace(start(flags, launch));
    if (group_ == nullptr) group_ = &cgroup();
    await_log("ready");
  }
  Document await_log(const std::string& event) {
    for (std::string line; !(line = server().read_error_line()).empty();) {
      if (Document logged(line); logged["/event"] == event) return logged;
    }
    ADD_FAILURE() << "the server never logged " << event;
    return Document("{}");
  }
  void stop(bool draining = false) {
    if (!draining) server().signal(SIGTERM);
    server().signal(SIGINT);
    const Finished finished = server().finish();
    EXPECT_EQ(finished.status, 0) << finished.err;
    server_.reset();
  }
  Process& server() { return server_.value(); }
  // As the test's user, not as root.
  Line connect() { return connect_as(user()); }
  Line connect_as(uid_t uid) {
    require(::seteuid(uid) == 0, "seteuid");
    Line line(path("sock"));
    require(::seteuid(0) == 0, "seteuid");
    return line;
  }
  const TestCgroup& server_group() { return *group_; }
  size_t sleepers() { return group_->named("sleep").size(); }

  Process start_client(Words arguments, std::optional<uid_t> uid = {}) {
    const bool has_two_words = arguments[0] == "image" || arguments[0] == "cache";
    arguments.insert(arguments.begin() + (has_two_words ? 2 : 1), {"--socket", "sock"});
    return start(std::move(arguments), {.user = uid});
  }
  Finished client(Words arguments, std::optional<uid_t> uid = {}) {
    return start_client(std::move(arguments), uid).finish();
  }
  // Returns the id, or else the complaint.
  std::string submit(const std::string& script, Words flags = {}, std::optional<uid_t> uid = {}) {
    Words words = run_words(script, std::move(flags));
    words[0] = "submit";
    const Finished finished = client(words, uid);
    return finished.status == 0 ? finished.out.substr(0, finished.out.size() - 1) : finished.err;
  }
  Document wait(const std::string& id, std::optional<uid_t> uid = {}) {
    return Document(client({"wait", id}, uid).out);
  }
  // One word for each event.
  std::string trail(Words filter, const std::string& pointer = "/event") {
    filter.insert(filter.begin(), {"audit", "--json"});
    std::string words;
    for (const Document& event : Document::lines(client(filter).out))
      words += (words.empty() ? "" : " ") + event[pointer];
    return words;
  }

 private:
  std::optional<Process> server_;
  TestCgroup* group_ = nullptr;
};

#define SERVER_SUITE(Name, ...) \
  struct Name : ServerTest {};  \
  INSTANTIATE_TEST_SUITE_P(As, Name, ::testing::Values(__VA_ARGS__), user_name)

}  // namespace entomb::test
