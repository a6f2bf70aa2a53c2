#include "ring/supervisor/job_files.hpp"

#include "core/base/format.hpp"
#include "core/store/collector.hpp"
#include "sandbox/supervisor/cgroups/controls.hpp"

namespace entomb {
namespace {

// A cancelled job still gets its files, but only those that a short search finds.
constexpr Duration search_after_cancel = std::chrono::milliseconds(50);

void collect_files(const Request& request, const SandboxFiles& remains, const SandboxFiles* patch,
                   Collector& collector) {
  std::vector<std::string> in_workspace;
  std::vector<std::string> in_home;
  for (const std::string& pattern : request.collect) {
    const bool home = pattern.starts_with("~/");
    (home ? in_home : in_workspace).push_back(pattern.substr(home ? 2 : 0));
  }
  if (patch != nullptr) collector.collect(patch->workspace.get(), {std::string(patch_name)}, "");
  collector.collect(remains.workspace.get(), in_workspace, "");
  collector.collect(remains.home.get(), in_home, "~/");
}

}  // namespace

JobFiles::JobFiles(JobServices& services, std::shared_ptr<const Request> request, Permit permit, JobResult& result)
    : services_(services),
      request_(std::move(request)),
      result_(result),
      permit_(std::move(permit)),
      file_access_{permit_.access, &services.store, request_->principal, stop_.get_token()} {}

void JobFiles::abandon() {
  lifeline_.cut();
  collection_.reset();
  stop();
}

void JobFiles::stop() {
  stop_.request_stop();
  ticket_.reset();
  if (collection_) store(nullptr);  // It was waiting for the patch.
}

void JobFiles::warn(std::vector<std::string> warnings) {
  std::move(warnings.begin(), warnings.end(), std::back_inserter(result_.warnings));
}

void JobFiles::find(SandboxSpec seed, std::function<void(Found)> done) {
  if (!request_->repo) return find_sources_of(std::move(seed), std::move(done));
  ticket_ = services_.checkouts.obtain(
      request_, permit_,
      [this, seed = std::move(seed), done = std::move(done)](Result<Checkout> checkout,
                                                             std::vector<NetworkUse> network) {
        result_.network = std::move(network);
        if (!checkout) {
          const bool refused =
              checkout.error().is(ErrorCode::denied) || checkout.error().is(ErrorCode::control_unavailable);
          return done(Lifecycle::Failed{refused ? Verdict::refused : Verdict::start_failed, checkout.error()});
        }
        file_access_.checkout = checkout.value().files;
        result_.commit = checkout.value().commit;
        warn(std::move(checkout.value().warnings));
        find_sources_of(seed, done);
      });
}

void JobFiles::find_sources_of(SandboxSpec seed, std::function<void(Found)> done) {
  const bool blocks = has_host_sources(*request_) || !seed.attachments.empty();
  // Shared on the worker, so that a scratch folder is removed off the loop even if the job has gone meanwhile.
  using Outcome = std::pair<Result<Sources>, std::shared_ptr<const TemporaryFolder>>;
  services_.workers.run_if(
      blocks,
      [request = request_, seed = std::move(seed), file_access = file_access_, identity = services_.launcher.identity(),
       &workers = services_.workers]() mutable {
        Outcome outcome{find_sources(*request, std::move(seed), file_access, identity), nullptr};
        if (outcome.first && outcome.first.value().scratch)
          outcome.second = workers.share(std::move(outcome.first.value().scratch->folder));
        return outcome;
      },
      lifeline_.tie([this, done = std::move(done)](Outcome outcome) {
        auto& sources = outcome.first;
        scratch_ = std::move(outcome.second);
        if (!sources) return done(Lifecycle::Failed{Verdict::refused, sources.error()});
        if (const auto& scratch = sources.value().scratch) {
          MissingControls missing = scratch->missing;
          missing.insert(services_.launcher.missing_controls().begin(), services_.launcher.missing_controls().end());
          const auto settled = settle_controls(*request_, missing, result_);
          if (!settled) return done(Lifecycle::Failed{Verdict::refused, settled.error()});
        }
        done(std::move(sources.value()));
      }),
      request_->principal);
}

std::shared_ptr<const SandboxFiles> JobFiles::adopt_remains(Fd mounts, Fd workspace, Fd home) {
  return services_.workers.share(
      SandboxFiles{std::move(scratch_), std::move(mounts), std::move(workspace), std::move(home)});
}

void JobFiles::collect(std::shared_ptr<const SandboxFiles> remains, bool cancelled, std::function<void()> done) {
  collection_ = {remains, cancelled, std::move(done)};
  if (!remains || !request_->diff || stop_.stop_requested()) return store(nullptr);
  const auto take_patch = [this](const JobResult& result, std::shared_ptr<const SandboxFiles> patch) {
    auto answer = read_answer(result);
    if (answer) warn(std::move(answer.value().warnings));
    if (!answer) result_.error = make_error(ErrorCode::diff_failed, "{}", "diff: " + answer.error().message);
    store(answer ? std::move(patch) : nullptr);
  };
  ticket_ = services_.helpers.start(
      diff_job(*request_, permit_.git, result_.commit, file_access_.checkout, std::move(remains)), permit_.access,
      take_patch);
}

void JobFiles::store(std::shared_ptr<const SandboxFiles> patch) {
  Collection collection = *std::exchange(collection_, {});
  if (!scratch_ && !(collection.remains && wants_remains())) return collection.done();
  if (request_->diff && stop_.stop_requested())
    result_.error = make_error(ErrorCode::collect_cancelled, "diff: the job was cancelled");
  const Collector::Patience patience{Clock::now() + services_.phase_limit, stop_.get_token(),
                                     collection.cancelled ? std::optional(search_after_cancel) : std::nullopt};
  services_.workers.run(
      [request = request_, result = result_, remains = std::move(collection.remains), patch = std::move(patch),
       scratch = std::move(scratch_), &store = services_.store, share = permit_.most_stored, patience]() mutable {
        Collector collector(store, request->limits, share, patience);
        if (remains) collect_files(*request, *remains, patch.get(), collector);
        collector.finish(result);
        return std::move(result);
      },
      lifeline_.tie([this, done = std::move(collection.done)](JobResult result) {
        result_ = std::move(result);
        done();
      }),
      request_->principal);
}

}  // namespace entomb
