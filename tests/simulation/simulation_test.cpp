// The real loop, supervisor, pool, checkouts and sandboxes, against a simulated kernel, launcher and workers.

#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "core/base/format.hpp"
#include "ring/supervisor/supervisor.hpp"
#include "tests/simulation/host.hpp"
#include "tests/simulation/workers.hpp"
#include "tests/support/scale.hpp"

namespace entomb::simulation {
namespace {

constexpr size_t job_count = 100;
constexpr size_t sandbox_count = 3;

// Holds a repository, the files of every sandbox, and the quarantine.
struct Folder {
  Folder() {
    for (const char* part : {"/repo/objects", "/repo/refs", "/files"}) std::filesystem::create_directories(path + part);
    for (const char* file : {"/repo/HEAD", "/files/out", "/files/changes.patch"}) std::ofstream(path + file) << "text";
  }
  Folder(const Folder&) = delete;
  ~Folder() { std::filesystem::remove_all(path); }

  const std::string path = formatted("/dev/shm/entomb-simulation.{}", ::getpid());
};

// What each kind of script ends as, if nothing interferes.
constexpr Verdict own_verdicts[Script::kind_count] = {Verdict::exited,       Verdict::signaled,     Verdict::wall_limit,
                                                      Verdict::wall_limit,   Verdict::memory_limit, Verdict::cpu_limit,
                                                      Verdict::output_limit, Verdict::start_failed};

class Play {
 public:
  Play(uint64_t seed, double fault_rate) : faulty_(fault_rate > 0), world_(seed, fault_rate) {
    for (size_t i = 0; i < job_count; ++i)
      host_.scripts.push_back(
          {static_cast<Script::Kind>(world_.below(Script::kind_count)), world_.up_to(world_.one_in(4) ? 900ms : 5ms)});
  }

  // Returns each verdict with its time, in their order.
  std::string run(std::map<Verdict, size_t>& seen) {
    const auto loop = std::move(Loop::create().value());
    const SupervisorOptions options{.concurrency = 1 + world_.below(24),
                                    .build_ahead = !world_.one_in(4),
                                    .checkout_cache = gibibytes(world_.one_in(2) ? 0 : 1024),
                                    .store = {folder_.path + "/state"},
                                    .reuse = !world_.one_in(4)};
    const Supervisor::Platform platform{
        {},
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
      if (world_.one_in(4))
        events.push_back(
            loop->after(arrival + world_.up_to(world_.one_in(2) ? 5ms : 2s), [&, i] { cancel(supervisor, i); }));
    }
    for (size_t i = 0; i < sandbox_count; ++i) {
      open(supervisor);
      events.push_back(loop->after(world_.up_to(span + 2s), [&, i] {
        world_.one_in(2) ? supervisor.close(sandboxes_[i]) : supervisor.cancel(sandboxes_[i]);
      }));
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
    EXPECT_EQ(supervisor.running() + supervisor.queued() + supervisor.open_sandboxes(), 0U);
    // A failed send can lose a release, and then the keeper removes that group at the end.
    EXPECT_TRUE(faulty_ || host_.groups.size() <=
                               supervisor.ready_sandboxes() + std::max(6U, std::thread::hardware_concurrency()));
    for (const auto& [index, verdict] : results_) ++seen[verdict];
    return history_;
  }

 private:
  // Some get a checkout, inputs that a worker must stage, and files to collect.
  void add_files(Request& request) {
    if (world_.one_in(4)) request.repo = Repo{.url = folder_.path + "/repo", .overlay = world_.one_in(2)};
    request.diff = request.repo && world_.one_in(2);
    if (world_.one_in(4)) request.inputs = {{HostPath{folder_.path + "/files/out"}, "in"}};
    if (world_.one_in(4)) request.collect = {"out"};
  }

  // Files are missing only if the result says why.
  void judge_files(const Request& request, const JobResult& result) const {
    if (result.verdict != Verdict::exited) return;
    EXPECT_EQ(result.commit.empty(), !request.repo);
    const size_t wanted = request.collect.size() + (request.diff ? 1 : 0);
    EXPECT_TRUE(result.artifacts.size() == wanted || result.error) << result.artifacts.size() << " of " << wanted;
    EXPECT_TRUE(!result.error || faulty_ || result.error->is(ErrorCode::collect_cancelled));
  }

  void open(Supervisor& supervisor) {
    Request request{.limits = {.grace = world_.one_in(3) ? 0s : 1s, .idle = world_.one_in(4) ? 3s : 10min}};
    add_files(request);
    Submission submission = std::move(Submission::make(request, "", RequestKind::sandbox).value());
    sandboxes_.push_back(submission.identity.id);
    supervisor.submit(std::move(submission), {[this, request](const JobResult& result) {
                        ++closed_;
                        const bool was_idle = result.verdict == Verdict::wall_limit && result.hit("idle");
                        EXPECT_TRUE(result.exit_code == 0 || result.verdict == Verdict::cancelled || was_idle ||
                                    (faulty_ && result.error))
                            << name_of(result.verdict);
                        judge_files(request, result);
                      }});
  }

  void submit(Supervisor& supervisor, size_t index) {
    Request request{.argv = {std::to_string(index)},
                    .limits = {.wall = 1s,
                               .files = 1 + world_.below(3),
                               .output = kibibytes(1),
                               .on_output_limit = OnOutputLimit::kill,
                               .grace = world_.one_in(3) ? 0s : 1s}};
    if (world_.one_in(4)) request.standard_input = Bytes{"input"};
    const bool is_command = world_.one_in(3);
    if (!is_command) add_files(request);
    Submission submission =
        std::move(Submission::make(request, "", is_command ? RequestKind::command : RequestKind::job).value());
    if (is_command) submission.sandbox = sandboxes_[world_.below(sandbox_count)];
    submission.share = {std::to_string(world_.below(3)), 1 + world_.below(12)};
    ids_[index] = submission.identity.id;
    supervisor.submit(std::move(submission), {[this, &supervisor, index, request, is_command](const JobResult& result) {
                        judge(index, is_command, result);
                        judge_files(request, result);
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
        formatted("job {} ended as {}: {}", index, name_of(result.verdict), result.error.value_or(Error()).message));
    const Script& script = host_.scripts[index];
    EXPECT_TRUE(results_.emplace(index, result.verdict).second) << "a second result";
    EXPECT_FALSE(script.alive) << "a result while a process lives";
    EXPECT_LE(script.runs, result.verdict == Verdict::refused ? 0 : 1);

    const bool own = result.verdict == own_verdicts[static_cast<size_t>(script.kind)];
    const bool cancelled = result.verdict == Verdict::cancelled && cancelled_.contains(index);
    // A stopped supervisor reads no output, and then init's deadline is the first to pass.
    const bool unread = script.kind == Script::Kind::floods && result.verdict == Verdict::wall_limit;
    const bool sandbox_ended = is_command && (result.verdict == Verdict::cancelled ||
                                              (result.error && result.error->is(ErrorCode::sandbox_closed)));
    // By chance, a command's runner can be killed on every try.
    const bool never_got_a_runner = is_command && script.runs == 0 && result.verdict == Verdict::start_failed &&
                                    result.error && result.error->message.find("keeps killing") != std::string::npos;
    EXPECT_TRUE(own || cancelled || unread || sandbox_ended || never_got_a_runner ||
                (faulty_ && result.verdict >= Verdict::refused && result.error));
    if (result.verdict == Verdict::exited) {
      EXPECT_EQ(result.exit_code, 3);
      EXPECT_EQ(result.out.kept, std::to_string(index));
    }
    history_ += formatted("{} {} {}\n", index, name_of(result.verdict), world_.now().time_since_epoch().count());
  }

  bool faulty_;
  Folder folder_;
  World world_;
  Host host_{world_, folder_.path + "/files"};
  std::vector<std::string> sandboxes_;
  size_t closed_ = 0;
  std::map<size_t, std::string> ids_;
  std::set<size_t> cancelled_;
  std::map<size_t, Verdict> results_;
  std::string history_;
};

auto count_open_fds() { return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}); }

TEST(Simulation, EveryJobGetsExactlyOneRightVerdictAndNothingStaysInFlight) {
  ::signal(SIGPIPE, SIG_IGN);
  const auto open_before = count_open_fds();
  std::map<Verdict, size_t> seen;
  const uint64_t first = test::first_seed();
  for (uint64_t seed = first; seed < first + test::scaled(30, 3'000) && !HasFailure(); ++seed) {
    SCOPED_TRACE(formatted("ENTOMB_SEED={}", seed));
    Play(seed, std::array{0.0, 0.002, 0.03}[seed % 3]).run(seen);
    EXPECT_EQ(count_open_fds(), open_before);
  }
  EXPECT_EQ(seen.size(), std::size(verdict_names));
}

TEST(Simulation, SeedRepeatsItsRun) {
  ::signal(SIGPIPE, SIG_IGN);
  std::map<Verdict, size_t> seen;
  const auto play = [&](uint64_t seed) { return Play(seed, 0.03).run(seen); };
  EXPECT_EQ(play(7), play(7));
  EXPECT_NE(play(7), play(8));
}

}  // namespace
}  // namespace entomb::simulation
