// The real loop, supervisor, pool, steps and stores, against a simulated kernel, launcher and workers.

#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "core/base/format.hpp"
#include "ring/supervisor/supervisor.hpp"
#include "sandbox/warm/template_job.hpp"
#include "tests/simulation/features.hpp"
#include "tests/simulation/workers.hpp"
#include "tests/support/scale.hpp"

namespace entomb::simulation {
namespace {

constexpr size_t job_count = 100;
constexpr size_t sandbox_count = 3;

// Holds a repository, the files of every sandbox, and the state.
struct Folder {
  Folder() {
    for (const char* part : {"/repo/objects", "/repo/refs", "/files"}) std::filesystem::create_directories(path + part);
    for (const char* file : {"/repo/HEAD", "/files/out", "/files/changes.patch", "/files/dump"})
      std::ofstream(path + file) << "text";
    std::filesystem::permissions(path + "/files/dump", std::filesystem::perms::owner_read);
  }
  Folder(const Folder&) = delete;
  ~Folder() { std::filesystem::remove_all(path); }

  const std::string path = formatted("/dev/shm/entomb-simulation.{}", ::getpid());
};

// What each kind of script ends as, if nothing interferes.
constexpr Verdict own_verdicts[Script::kind_count] = {
    Verdict::exited,       Verdict::exited,    Verdict::signaled,     Verdict::wall_limit,  Verdict::wall_limit,
    Verdict::memory_limit, Verdict::cpu_limit, Verdict::output_limit, Verdict::start_failed};

class Play {
 public:
  // It adds the names of what happens to `reached`.
  Play(uint64_t seed, double fault_rate, std::set<std::string>& reached)
      : faulty_(fault_rate > 0), world_(seed, fault_rate), host_{world_, reached, folder_.path + "/files"} {
    // The second half is for partners. Many succeed, since only those store anything.
    for (size_t i = 0; i < 2 * job_count; ++i) {
      const auto kind = static_cast<Script::Kind>(world_.one_in(3) ? 0 : world_.below(Script::kind_count));
      host_.scripts.push_back({kind, world_.up_to(world_.one_in(4) ? 900ms : 5ms)});
    }
  }

  // Returns each verdict with its time, in their order.
  std::string run() {
    const auto loop = std::move(Loop::create().value());
    const SupervisorOptions options{.concurrency = 1 + world_.below(24),
                                    .build_ahead = !world_.one_in(4),
                                    .checkout_cache = gibibytes(world_.one_in(2) ? 0 : 1024),
                                    .store = {folder_.path + "/state"},
                                    .reuse = !world_.one_in(4)};
    const Supervisor::Platform platform{
        {{.uid = ::getuid(), .gid = ::getgid()}},
        [this] { return host_.start_launcher(); },
        [this](Loop& own, size_t) {
          return std::unique_ptr<Workers>(std::make_unique<SimulatedWorkers>(own, world_));
        }};
    Result<std::unique_ptr<Supervisor>> made = Error();
    while (!made) made = Supervisor::create(*loop, options, platform);
    Supervisor& supervisor = *made.value();

    std::vector<Pending> events;
    const Duration span = world_.one_in(2) ? 10ms : 100s;
    for (size_t i = 0; i < job_count; ++i) {
      const Duration arrival = world_.up_to(span);
      events.push_back(loop->after(arrival, [&, i] { submit(supervisor, i); }));
      // Cancels come on several scales of time, so that some fall within each step.
      const Duration delay = world_.up_to(std::array<Duration, 4>{5ms, 50ms, 500ms, 2s}[world_.below(4)]);
      if (world_.one_in(3)) events.push_back(loop->after(arrival + delay, [&, i] { cancel(supervisor, i); }));
    }
    for (size_t i = 0; i < sandbox_count; ++i) {
      open(supervisor);
      events.push_back(loop->after(world_.up_to(span + 2s), [&, i] {
        const auto give_up = [&, i](const Result<>& closing) {
          if (!closing) supervisor.cancel(sandboxes_[i]);
        };
        world_.one_in(2) ? supervisor.close(sandboxes_[i], "", give_up) : supervisor.cancel(sandboxes_[i]);
      }));
      for (const char* name : {"", "snapshot"})
        events.push_back(loop->after(world_.up_to(span + 2s), [&, i, name] { copy(supervisor, i, name); }));
    }
    const auto limit = world_.now() + 9min;  // Short of the time after which a stuck job is given up.
    loop->run_until([&] {
      EXPECT_LE(supervisor.running(), options.concurrency);
      return (results_.size() >= job_count && closed_ >= sandbox_count) || world_.now() > limit;
    });
    const Pending settled = loop->after(10s, [] {});
    loop->run_until([&] { return !settled; });

    EXPECT_EQ(results_.size(), job_count);
    EXPECT_EQ(closed_, sandbox_count);
    EXPECT_EQ(copies_under_way_, 0U);
    EXPECT_EQ(supervisor.running() + supervisor.queued() + supervisor.open_sandboxes(), 0U);
    // The supervisor itself requires its whole budget to be free when it is idle.
    EXPECT_TRUE(supervisor.is_idle());
    // A failed send can lose a release, and then the keeper removes that group at the end.
    EXPECT_TRUE(faulty_ || host_.groups.size() <=
                               supervisor.ready_sandboxes() + std::max(6U, std::thread::hardware_concurrency()));
    features_.judge_store(supervisor.trees().store());
    return history_;
  }

 private:
  void open(Supervisor& supervisor) {
    Request request{.limits = {.grace = world_.one_in(3) ? 0s : 1s, .idle = world_.one_in(4) ? 3s : 10min}};
    features_.add_to(request);
    Submission submission = std::move(Submission::make(request, "", RequestKind::sandbox).value());
    sandboxes_.push_back(submission.identity.id);
    supervisor.submit(std::move(submission), {[this, request](const JobResult& result) {
                        ++closed_;
                        const bool was_idle = result.verdict == Verdict::wall_limit && result.hit("idle");
                        EXPECT_TRUE(result.exit_code == 0 || result.verdict == Verdict::cancelled || was_idle ||
                                    (faulty_ && result.error))
                            << name_of(result.verdict);
                        features_.judge(request, result);
                      }});
  }

  void copy(Supervisor& supervisor, size_t sandbox, const std::string& name) {
    ++copies_under_way_;
    supervisor.snapshot(sandboxes_[sandbox], name, [this, name](const Result<SandboxCopy>& copy) {
      --copies_under_way_;
      if (copy) host_.reached.insert(name.empty() ? "copied for a fork" : "snapshot");
      EXPECT_TRUE(copy || faulty_ || copy.error().is(ErrorCode::sandbox_closed)) << copy.error().message;
    });
  }

  Request request_for(size_t script) {
    return {.argv = {std::to_string(script)},
            .limits = {.wall = 1s,
                       .files = 1 + world_.below(3),
                       .output = kibibytes(1),
                       .on_output_limit = OnOutputLimit::kill,
                       .grace = world_.one_in(3) ? 0s : 1s}};
  }

  Request job_for(size_t script) {
    Request request = request_for(script);
    features_.add_to(request);
    if (world_.one_in(4)) {
      request.argv.insert(request.argv.begin(), "python3");
      request.warm.python = {formatted("module{}", world_.below(2))};
    }
    return request;
  }

  void add_partner(Request& request, size_t script) {
    Request partner = job_for(script);
    partner.diff = false;
    request.partner = std::make_shared<const Request>(std::move(partner));
    request.transcript = world_.one_in(2);
  }

  void submit(Supervisor& supervisor, size_t index) {
    const bool is_command = world_.one_in(3);
    Request request = is_command ? request_for(index) : job_for(index);
    if (!is_command && world_.one_in(4)) {
      add_partner(request, job_count + index);
    } else if (world_.one_in(4)) {
      request.standard_input = Bytes{"input"};
    }
    Submission submission =
        std::move(Submission::make(request, "", is_command ? RequestKind::command : RequestKind::job).value());
    if (is_command) submission.sandbox = sandboxes_[world_.below(sandbox_count)];
    submission.share = {std::to_string(world_.below(3)), 1 + world_.below(12)};
    ids_[index] = submission.identity.id;
    supervisor.submit(std::move(submission), {[this, &supervisor, index, request, is_command](const JobResult& result) {
                        SCOPED_TRACE(formatted("job {}", index));
                        judge(index, is_command, result);
                        judge_streams(host_.scripts[index], request, is_command, result);
                        if (!is_command) features_.judge(request, result);
                        if (world_.one_in(10)) cancel(supervisor, world_.below(job_count));
                      }});
  }

  void cancel(Supervisor& supervisor, size_t index) {
    if (!ids_.contains(index)) return;
    cancelled_.insert(index);
    supervisor.cancel(ids_[index]);
  }

  void judge(size_t index, bool is_command, const JobResult& result) {
    SCOPED_TRACE(
        formatted("script {} ended as {}: {}", index, name_of(result.verdict), result.error.value_or(Error()).message));
    const Script& script = host_.scripts[index];
    if (result.partner) judge(job_count + index, false, *result.partner);
    EXPECT_TRUE(index >= job_count || results_.insert(index).second) << "a second result";
    EXPECT_FALSE(script.alive) << "a result while a process lives";
    EXPECT_LE(script.runs, result.verdict == Verdict::refused ? 0 : 1);

    const bool own = result.verdict == own_verdicts[static_cast<size_t>(script.kind)];
    const bool cancelled = result.verdict == Verdict::cancelled && cancelled_.contains(index % job_count);
    // The other side of a pair can fail, or be cancelled, before it is known to have started.
    const bool left_alone = (script.runs == 0 && result.error && result.error->is(ErrorCode::partner_failed)) ||
                            (index >= job_count && result.verdict == Verdict::cancelled);
    EXPECT_TRUE(!left_alone || faulty_ || cancelled_.contains(index % job_count));
    // A stopped supervisor reads no output, and then init's deadline is the first to pass.
    const bool unread = script.kind == Script::Kind::floods && result.verdict == Verdict::wall_limit;
    const bool sandbox_ended = is_command && (result.verdict == Verdict::cancelled ||
                                              (result.error && result.error->is(ErrorCode::sandbox_closed)));
    // By chance, a command's runner can be killed on every try.
    const bool never_got_a_runner = is_command && script.runs == 0 && result.verdict == Verdict::start_failed &&
                                    result.error && result.error->message.find("keeps killing") != std::string::npos;
    EXPECT_TRUE(own || cancelled || left_alone || unread || sandbox_ended || never_got_a_runner ||
                (faulty_ && result.verdict >= Verdict::refused && result.error));
    if (result.verdict == Verdict::exited) {
      EXPECT_EQ(result.exit_code, script.kind == Script::Kind::succeeds ? 0 : 3);
    }
    host_.reached.emplace(name_of(result.verdict));
    history_ += formatted("{} {} {}\n", index, name_of(result.verdict), world_.now().time_since_epoch().count());
  }

  // A command's connections are in its sandbox's result.
  void judge_streams(const Script& script, const Request& request, bool is_command, const JobResult& result) {
    const bool was_relayed = script.from_proxy.ends_with(servers_greeting);
    const bool was_denied = script.from_proxy.starts_with("HTTP/1.1 403");
    if (!is_command && (was_relayed || was_denied)) {
      ASSERT_EQ(result.network.size(), 1U);
      EXPECT_EQ(result.network[0].target, was_relayed ? allowed_target : denied_target);
      EXPECT_EQ(result.network[0].received, was_relayed ? servers_greeting.size() : 0);
      host_.reached.insert(was_relayed ? "relayed" : "denied");
    }
    if (result.verdict != Verdict::exited) return;
    if (request.transcript) {
      EXPECT_THAT(result.out.kept, ::testing::HasSubstr(">" + request.argv.back()));
      host_.reached.insert("transcribed");
    } else {
      EXPECT_EQ(result.out.kept, request.partner ? "" : request.argv.back());
    }
  }

  bool faulty_;
  Folder folder_;
  World world_;
  Host host_;
  Features features_{host_, folder_.path, faulty_};
  std::vector<std::string> sandboxes_;
  size_t copies_under_way_ = 0;
  size_t closed_ = 0;
  std::map<size_t, std::string> ids_;
  std::set<size_t> cancelled_;
  std::set<size_t> results_;
  std::string history_;
};

auto count_open_fds() { return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}); }

std::vector<std::string> all_that_must_happen() {
  std::vector<std::string> all{"stored image",
                               "withheld image",
                               "stored cache",
                               "withheld cache",
                               "partners met",
                               "snapshot",
                               "copied for a fork",
                               "transcribed",
                               "relayed",
                               "denied",
                               "collected out",
                               "collected partner/out",
                               "collected changes.patch"};
  all.insert(all.end(), std::begin(verdict_names), std::end(verdict_names));
  std::erase(all, "disk_limit");  // No simulated process writes a file.
  std::vector<std::string> tasks{"git.sh resolve", "git.sh checkout", "git.sh diff", "unpack", "store"};
  if (can_thaw()) {
    all.emplace_back("warm start");
    tasks.emplace_back("freezer");
  }
  for (const std::string& task : tasks) all.insert(all.end(), {task, task + ", cancelled"});
  return all;
}

// Plays one seed after another, for as long as `needs_more` is true of the number played.
void play_seeds(std::set<std::string>& reached, const std::function<bool(uint64_t)>& needs_more) {
  ::signal(SIGPIPE, SIG_IGN);
  const auto open_before = count_open_fds();
  const uint64_t first = test::first_seed();
  for (uint64_t seed = first; needs_more(seed - first) && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(formatted("ENTOMB_SEED={}", seed));
    Play(seed, std::array{0.0, 0.002, 0.03}[seed % 3], reached).run();
    EXPECT_EQ(count_open_fds(), open_before);
  }
}

TEST(Simulation, EveryJobGetsExactlyOneRightVerdictAndNothingStaysInFlight) {
  std::set<std::string> reached;
  const auto is_complete = ::testing::IsSupersetOf(all_that_must_happen());
  // Some events are rare, so it goes on for a while if one has not happened yet.
  play_seeds(reached, [&](uint64_t runs) {
    return runs < test::scaled(30, 3'000) || (runs < 300 && !::testing::Value(reached, is_complete));
  });
  EXPECT_THAT(reached, is_complete);
}

// The sanitizers make a seed thirty times as slow, so their lane runs this in place of the test above.
TEST(Simulation, SoItIsForTheFirstSeeds) {
  std::set<std::string> reached;
  play_seeds(reached, [](uint64_t runs) { return runs < 4; });
}

// In this run, a job that has a checkout on disk stops waiting for its sandbox, and no later job visits the pool.
TEST(Simulation, ThePoolKeepsNoFilesOfAJobThatHasLeft) {
  ::signal(SIGPIPE, SIG_IGN);
  std::set<std::string> reached;
  EXPECT_NE(Play(20271299, 0.03, reached).run(), "");
}

TEST(Simulation, SeedRepeatsItsRun) {
  ::signal(SIGPIPE, SIG_IGN);
  std::set<std::string> reached;
  const auto play = [&](uint64_t seed) { return Play(seed, 0.03, reached).run(); };
  EXPECT_EQ(play(7), play(7));
  EXPECT_NE(play(7), play(8));
}

}  // namespace
}  // namespace entomb::simulation
