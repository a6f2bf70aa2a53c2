// The steps of a sandbox after its last process has died.

#include "core/base/format.hpp"
#include "core/store/collector.hpp"
#include "ring/supervisor/sandboxes/sandbox.hpp"

namespace entomb {
namespace {

// A cancelled job still gets its files, but only those that a short search finds.
constexpr Duration search_after_cancel = std::chrono::milliseconds(50);

// `prefix` goes before each path. A partner has one, and its home is then beneath that too.
void collect_files(const Request& request, const SandboxFiles& files, const std::string& prefix, Collector& collector) {
  std::vector<std::string> in_workspace;
  std::vector<std::string> in_home;
  for (const std::string& pattern : request.collect) {
    const bool home = pattern.starts_with("~/");
    (home ? in_home : in_workspace).push_back(pattern.substr(home ? 2 : 0));
  }
  collector.collect(files.workspace.get(), in_workspace, prefix);
  collector.collect(files.home.get(), in_home, prefix + "~/");
}

}  // namespace

void Sandbox::await_partner() {
  step_.reset();
  if (!partnership_) return step_done();
  partnership_->await([this] { step_done(); });
}

void Sandbox::diff() {
  if (!files_) return step_done();
  const auto take = [this](const JobResult& helper, std::shared_ptr<const SandboxFiles> patch) {
    JobResult& result = main_.result();
    if (auto answer = read_answer(helper)) {
      std::ranges::move(answer.value().warnings, std::back_inserter(result.warnings));
      patch_ = std::move(patch);
    } else {
      result.error = make_error(ErrorCode::diff_failed, "{}", answer.error().message).with_field("diff");
    }
    step_done();
  };
  step_ = services_.helpers.start(
      diff_job(request(), main_.permit().helpers, main_.result().commit, main_.checkout, files_), main_.permit().access,
      take);
}

// The worker also drops the files and the scratch folder, so they are gone by the time of the result, unless
// they are still to be published.
void Sandbox::store() {
  if (lifecycle_.gave_up_diff())
    main_.result().error = make_error(ErrorCode::collect_cancelled, "the job was cancelled").with_field("diff");
  Collector::Patience patience{.deadline = Clock::now() + services_.phase_limit};
  if (lifecycle_.was_cancelled()) patience.search = search_after_cancel;
  auto collect = [request = main_.spec().request, result = main_.result(),
                  files = main_.spec().keep_layers ? files_ : std::move(files_), patch = std::move(patch_),
                  scratch = std::move(scratch_), spool = main_.take_spool(),
                  of_partner = partnership_ ? partnership_->take_files() : nullptr, &store = services_.store,
                  share = main_.permit().most_stored, patience](std::stop_token stop) mutable {
    patience.stop = std::move(stop);
    Collector collector(store, request->limits, share, patience);
    if (spool) collector.take_spool(*spool, request->stdout_artifact);
    // The partner's come first, so that the job can neither crowd them out nor forge them.
    if (of_partner) collect_files(*request->partner, *of_partner, formatted("{}/", partner_folder), collector);
    if (request->partner) collector.reserve(std::string(partner_folder));
    if (patch) collector.collect(patch->workspace.get(), {std::string(patch_name)}, "");
    if (files) collect_files(*request, *files, "", collector);
    collector.finish(result);
    return std::move(result);
  };
  const auto take = [this](JobResult result) {
    main_.result() = std::move(result);
    step_done();
  };
  step_ = services_.workers.start_if(true, std::move(collect), take, request().principal);
}

}  // namespace entomb
