#include <csignal>

#include "tests/hosts/staged.hpp"

namespace entomb::test {

// One job takes all that it can of a quota that the kernel keeps for each user, and a job beside it is unharmed. Each
// test has a uid of its own, so that it neither harms nor meets another.
struct Quotas : SystemTest {
  struct Outcome {
    Document hog;
    Document other;
  };

  Outcome beside(const std::string& hog, const std::string& other_line, const Launch& launch) {
    EXPECT_EQ(::chown(path("").c_str(), *launch.user, *launch.user), 0);
    Process supervisor = start({"batch", "-j", "2", "-"}, launch);
    supervisor.write(request_line("exec " + python(hog + "\nos.execvp('sleep', ['sleep', '999'])")));
    EXPECT_TRUE(eventually([&] { return !cgroup().named("sleep").empty(); }));
    // Enough of them that some get a sandbox which is built while the quota is held.
    std::optional<Document> other;
    for (int count = 0; count < 5; ++count) {
      supervisor.write(other_line);
      other.emplace(supervisor.read_line());
      EXPECT_EQ(other->ending(), "exited 0") << *other;
    }
    supervisor.signal(SIGINT);
    return {Document(supervisor.finish().out), *other};
  }

  // `take` is a call to libc that gives a negative number once the quota is used up.
  void expect_a_share(const std::string& take, uid_t uid) {
    const std::string count = R"(import ctypes, fcntl, itertools, os
libc = ctypes.CDLL(None)
for count in itertools.count():
    if (fd := )" + take + R"() < 0: break
    fcntl.fcntl(fd, fcntl.F_SETFD, 0)
print(count, flush=True))";
    const Outcome outcome = beside(count, request_line(python(count)), {.user = uid});
    EXPECT_GT(std::stoi(outcome.hog.out()), 1) << outcome.hog;
    EXPECT_EQ(outcome.other.out(), outcome.hog.out());
  }
};
INSTANTIATE_TEST_SUITE_P(As, Quotas, ::testing::Values(ordinary_user), user_name);

TEST_P(Quotas, FdsInFlightStopNeitherNewJobsNorCollecting) {
  const std::string hog = R"(import os, resource, socket
hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
ends = socket.socketpair()
for end in ends: end.set_inheritable(True)
try:
    while True: socket.send_fds(ends[0], [b'x'], [0] * 250)
except OSError as error: print(error.strerror, flush=True))";
  const Outcome outcome = beside(hog, request_line("echo x >f", R"("collect": ["f"])"),
                                 {.prepare = [] { staged::limit(RLIMIT_NOFILE, 4096); }, .user = ordinary_user + 20});
  EXPECT_THAT(outcome.hog.out(), HasSubstr("Too many references"));
  EXPECT_EQ(outcome.other["/artifacts/0/size"], "2");
}

TEST_P(Quotas, EachJobHasAShareOfMessageQueues) {
  expect_a_share("libc.mq_open(b'/%d' % count, os.O_CREAT | os.O_RDWR, 0o600, None)", ordinary_user + 21);
}

TEST_P(Quotas, EachJobHasAShareOfInotifyInstances) { expect_a_share("libc.inotify_init()", ordinary_user + 22); }

TEST_P(Quotas, JobCannotRaiseItsShares) {
  const Launch launch{.prepare = [] {
    staged::limit(RLIMIT_NOFILE, 4096);
    staged::limit(RLIMIT_MEMLOCK, 1 << 20);
    staged::limit(RLIMIT_MSGQUEUE, 400'000);
    staged::limit(RLIMIT_SIGPENDING, 4000);
  }};
  const Document result = job(R"(echo $(ulimit -Sn) $(for n in n l q i; do ulimit -H$n; done); cd /proc/sys
      test $(<user/max_inotify_watches) -le $((($(<fs/inotify/max_user_watches) + 3) / 4)) && echo 9999 >user/max_inotify_watches)",
                              {}, launch);
  EXPECT_EQ(result.out(), "1024 2048 512 100000 1000\n");
  EXPECT_THAT(result.err(), HasSubstr("max_inotify_watches: Permission denied"));
}

}  // namespace entomb::test
