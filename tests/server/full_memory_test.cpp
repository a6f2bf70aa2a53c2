#include <thread>

#include "tests/server/sandbox_test.hpp"

namespace entomb::test {

// Files belong to no process, so when they fill the memory of all jobs, killing a process frees nothing.
struct FullMemory : SandboxTest {
  std::string open_holding(const std::string& size) {
    open();
    EXPECT_EQ(exec("head -c " + size + " /dev/zero >f").ending(), "exited 0");
    return box;
  }
  void expect_lost(const std::string& id) {
    const Document result = wait(id);
    EXPECT_EQ(result.ending(), "lost out_of_memory");
    EXPECT_THAT(result.message(), AllOf(HasSubstr("its files held the most"), HasSubstr("(--total-memory)")));
  }
};
INSTANTIATE_TEST_SUITE_P(As, FullMemory, ::testing::Values(ordinary_user), user_name);

// The last 16MiB are kept free of files. These tests stay below the total until the victim has gone, so none has a
// race.
TEST_P(FullMemory, SandboxThatHoldsTheMostIsLostAndTheRestGoOn) {
  serve({"--total-memory", "128MiB"});
  const std::string largest = open_holding("45M");
  const std::string waiting = on_box(exec_words("exec sleep 999", {"--detach"})).out.substr(0, 20);
  const Words others{open_holding("20M"), open_holding("20M"), open_holding("30M")};
  expect_lost(largest);
  expect_lost(waiting);

  EXPECT_EQ(client(run_words("head -c 30M /dev/zero >f")).status, 0);
  for (const std::string& other : others) {
    box = other;
    EXPECT_EQ(exec("test -s f").ending(), "exited 0");
  }
}

TEST_P(FullMemory, SoIsOneThatWaitsForAPlaceToStoreItsCache) {
  serve({"--total-memory", "128MiB", "-j", "1"});
  open({"--cache", "m:/c"});
  ASSERT_EQ(exec("head -c 90M /dev/zero >/c/f; sleep 999 &").ending(), "exited 0");
  const std::string job = submit("tail -f /dev/null; head -c 25M /dev/zero >f; exec tail -f /dev/null");
  ASSERT_TRUE(eventually([&] { return !server_group().named("tail").empty(); }));
  std::thread closer([&] { close(); });
  EXPECT_TRUE(eventually([&] { return server_group().named("sleep").empty(); }));
  for (const pid_t tail : server_group().named("tail")) ::kill(tail, SIGKILL);
  expect_lost(box);
  closer.join();
  client({"cancel", job});
  EXPECT_EQ(wait(job).ending(), "cancelled");
}

TEST_P(FullMemory, EmptyFilesCountToo) {
  serve({"--total-memory", "128MiB"});
  open();
  const std::string many = box;
  // Until the kernel's memory for them is 40MiB, whatever each takes on this kernel.
  const Document made = exec(python(R"(
import os
v1 = "/sys/fs/cgroup/memory"
lines = [line.strip().split(":") for line in open("/proc/self/cgroup")]
path = next(line[2] for line in lines if line[1] == ("memory" if os.path.isdir(v1) else ""))
usage = v1 + path + "/memory.usage_in_bytes" if os.path.isdir(v1) else "/sys/fs/cgroup" + path + "/memory.current"
first, count = int(open(usage).read()), 0
while int(open(usage).read()) < first + (40 << 20):
    for count in range(count + 1, count + 500): os.mknod(str(count).zfill(250)))"));
  ASSERT_EQ(made.ending(), "exited 0") << made;
  for (int i = 0; i < 3; ++i) open_holding("25M");
  expect_lost(many);
}

TEST_P(FullMemory, JobIsLostForItsFilesAndNotTheProcessThatComesLast) {
  serve({"--total-memory", "128MiB", "-j", "2"});
  const std::string job = submit("head -c 90M /dev/zero >f; exec sleep 999");
  ASSERT_TRUE(eventually([&] { return !server_group().named("sleep").empty(); }));
  open();
  EXPECT_EQ(exec("mkfifo go; dd if=/dev/zero bs=25M count=1 status=none | (read <go; wc -c >size) &").ending(),
            "exited 0");
  expect_lost(job);
  EXPECT_EQ(exec("true")["/limits_hit"], "[]");
}

TEST_P(FullMemory, CachedCheckoutGoesBeforeAnySandbox) {
  outside(
      "git init -q r; head -c 12M /dev/urandom >r/f; git -C r add f; git -C r -c user.name=t -c user.email=t@t commit "
      "-qm "
      "x");
  serve({"--total-memory", "256MiB"});
  ASSERT_EQ(client(run_words("test -s f", {"--repo", "r"})).status, 0);
  const std::string first = open_holding("120M");
  open_holding("100M");
  // With the checkout, these would pass the total.
  for (int i = 0; i < 13; ++i) EXPECT_EQ(exec("head -c 1M /dev/zero >>f").ending(), "exited 0");
  box = first;
  EXPECT_EQ(exec("test -s f").ending(), "exited 0");
}

// The kernel remembers each name that a disk does not have, in about 450 bytes, until it needs the memory.
TEST_P(FullMemory, KernelsCachesCostNoSandbox) {
  serve({"--total-memory", "64MiB"});
  open_holding("1M");
  const std::string search = "import os\nfor n in range(150_000): os.access('/usr/' + str(n).zfill(250), os.F_OK)";
  EXPECT_EQ(exec(python(search)).ending(), "exited 0");
  EXPECT_EQ(exec("test -s f").ending(), "exited 0");
}

TEST_P(FullMemory, HogCostsNoSandbox) {
  serve({"--total-memory", "128MiB"});
  open_holding("70M");
  const std::string shared_memory = "import mmap\nm = mmap.mmap(-1, 1 << 30)\nwhile m.write(bytes(1 << 20)): pass";
  for (const std::string& hog : {std::string("tail /dev/zero"), python(shared_memory)}) {
    EXPECT_EQ(exec("exec " + hog).ending(), "lost out_of_memory");
    EXPECT_EQ(exec("test -s f").ending(), "exited 0") << hog;
  }
}

}  // namespace entomb::test
