#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <future>

#include "ring/loop/line_reader.hpp"
#include "ring/loop/writer.hpp"

namespace entomb {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    require(::pipe2(ends.data(), O_CLOEXEC) == 0, "pipe2");
    reader.reset(ends[0]);
    writer.reset(ends[1]);
  }
  Fd reader;
  Fd writer;
};

struct LoopTest : ::testing::Test {
  void turn_once() {
    const Pending soon = loop->after({}, [] {});
    loop->turn();
  }
  std::unique_ptr<Loop> loop = std::move(Loop::create().value());
};

TEST_F(LoopTest, TimersFireInOrderUnlessWithdrawn) {
  std::vector<int> fired;
  const auto now = Clock::now();
  Pending second = loop->at(now + 2ms, [&] { fired.push_back(2); });
  const Pending third = loop->at(now + 3ms, [&] { fired.push_back(3); });
  const Pending first = loop->at(now + 1ms, [&] {
    fired.push_back(1);
    second.reset();
  });
  loop->run_until([&] { return !third; });
  EXPECT_THAT(fired, ElementsAre(1, 3));
}

TEST_F(LoopTest, SurvivesFullQueuesAndWithdrawalOfCompletedOperations) {
  const Fd alarm(::eventfd(0, EFD_CLOEXEC));
  std::vector<Pending> waits(6000);
  size_t calls = 0;
  for (size_t i = 0; i < waits.size(); ++i) {
    waits[i] = loop->when_readable(alarm.get(), [&, i] {
      ++calls;
      waits[i ^ 1].reset();
    });
  }
  turn_once();
  ::eventfd_write(alarm.get(), 1);
  loop->run_until([&] { return std::none_of(waits.begin(), waits.end(), [](const Pending& wait) { return !!wait; }); });
  EXPECT_EQ(calls, 3000U);
}

TEST_F(LoopTest, WithdrawnWriteNeverReachesTheFdsNextOwner) {
  const Pipe first;
  const Pipe second;
  loop->write(first.writer.get(), "stale", 0, [](int, const std::string&) { FAIL(); }).reset();
  ::dup2(second.writer.get(), first.writer.get());
  turn_once();
  ASSERT_EQ(::write(second.writer.get(), "x", 1), 1);
  std::array<char, 8> bytes{};
  EXPECT_EQ(::read(second.reader.get(), bytes.data(), bytes.size()), 1);
}

TEST_F(LoopTest, WithdrawnReadTakesNothing) {
  const Pipe pipe;
  Pending read = loop->read(pipe.reader.get(), 100, [](int, const std::string&) { FAIL(); });
  turn_once();
  read.reset();
  turn_once();
  ASSERT_EQ(::write(pipe.writer.get(), "x", 1), 1);
  turn_once();
  char byte = 0;
  EXPECT_EQ(::read(pipe.reader.get(), &byte, 1), 1);
}

TEST_F(LoopTest, LinesCrossAPipeWholeAndALongOneIsDropped) {
  Pipe pipe;
  Writer writer(*loop, pipe.writer.get(), [&] {
    if (writer.backlog() == 0) pipe.writer.reset();
  });
  const std::string long_line(200'000, 'x');
  for (const std::string& piece : {"a\n\n" + long_line, "\n" + long_line + long_line, std::string("\nlast")})
    writer.write(piece);
  std::vector<std::string> lines;
  bool ended = false;
  const LineReader reader(*loop, pipe.reader.get(), 300'000,
                          {[&](std::string line) { lines.push_back(std::move(line)); },
                           [&] { lines.emplace_back("(long)"); }, [&](int) { ended = true; }});
  loop->run_until([&] { return ended; });
  EXPECT_THAT(lines, ElementsAre("a", "", long_line, "(long)", "last"));
}

TEST_F(LoopTest, WorkRunsOffTheLoopAndFinishesOnIt) {
  const auto workers = std::move(Workers::create(*loop, 4).value());
  const auto here = std::this_thread::get_id();
  int done = 0;
  for (int i = 0; i < 100; ++i) {
    workers->run([] { return std::this_thread::get_id(); },
                 [&](std::thread::id there) {
                   EXPECT_NE(there, here);
                   EXPECT_EQ(std::this_thread::get_id(), here);
                   ++done;
                 });
  }
  loop->run_until([&] { return done == 100; });
}

TEST_F(LoopTest, OneLaneCannotTakeEveryWorker) {
  std::promise<void> gate;
  const std::shared_future<void> opened = gate.get_future();
  const auto workers = std::move(Workers::create(*loop, 4).value());
  int done = 0;
  const auto count = [&](bool) { ++done; };
  const auto block = [opened] {
    EXPECT_EQ(opened.wait_for(1min), std::future_status::ready) << "the other lane had to wait for this one";
    return true;
  };
  for (int i = 0; i < 20; ++i) workers->run(block, count, "greedy");
  for (int i = 0; i < 20; ++i) workers->run([] { return true; }, count, "other");
  loop->run_until([&] { return done == 20; });
  gate.set_value();
  loop->run_until([&] { return done == 40; });
}

TEST(LoopAndSockets, HalfClosedSocketIsWritableOnlyWithRoom) {
  const auto loop = std::move(Loop::create().value());
  std::array<int, 2> ends{};
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
  const std::array sockets{Fd(ends[0]), Fd(ends[1])};
  std::array<char, 4096> block{};
  while (::write(ends[0], block.data(), block.size()) > 0) {
  }
  ::shutdown(ends[1], SHUT_WR);
  const Pending writable = loop->when_writable(ends[0], [] {});
  for (int turns = 0; turns < 8 && writable; ++turns) loop->turn();
  EXPECT_TRUE(writable);
  while (::read(ends[1], block.data(), block.size()) > 0) {
  }
  loop->run_until([&] { return !writable; });
}

}  // namespace
}  // namespace entomb
