// Has a worker copy the job's files into quarantine, with its stdout, its patch and its partner's files.

#include "core/base/format.hpp"
#include "core/store/collector.hpp"
#include "ring/supervisor/steps/lists.hpp"

namespace entomb {
namespace {

// A cancelled job still gets its files, but only those that a short search finds.
constexpr Duration search_after_cancel = std::chrono::milliseconds(50);

// `prefix` goes before each path. A partner has one, and its home and its root are then beneath that too.
void collect_files(const Request& request, const SandboxFiles& files, const std::string& prefix, Collector& collector) {
  std::vector<std::string> in_workspace;
  std::vector<std::string> in_home;
  std::vector<std::string> in_root;
  for (const std::string& pattern : request.collect) {
    if (pattern.starts_with("~/")) {
      in_home.push_back(pattern.substr(2));
    } else if (pattern.starts_with(formatted("{}/", workspace_path))) {
      in_workspace.push_back(pattern.substr(workspace_path.size() + 1));
    } else if (pattern.starts_with('/')) {
      in_root.push_back(pattern.substr(1));
    } else {
      in_workspace.push_back(pattern);
    }
  }
  collector.collect(files.workspace.get(), in_workspace, prefix);
  collector.collect(files.home.get(), in_home, prefix + "~/");
  collector.collect_from_root(files.root.get(), in_root, prefix.empty() ? "/" : prefix + "_root/");
}

// A partner that leaves one of these limits at its default has all the room that its job has.
void collect_partners_files(const Request& partner, const SandboxFiles& files, Collector& collector) {
  const Limits usual;
  const Limits& own = partner.limits;
  collector.with_room_for(own.artifacts == usual.artifacts ? unlimited_size : own.artifacts,
                          own.artifact_files == usual.artifact_files ? UINT64_MAX : own.artifact_files,
                          [&] { collect_files(partner, files, formatted("{}/", partner_folder), collector); });
}

class Collect final : public Step {
 public:
  using Step::Step;
  static std::optional<StepNeeds> needs(const Request& request, const Plan& plan) {
    if (plan.role != Plan::Role::job || !request.has_artifacts()) return std::nullopt;
    // The spool is a file in quarantine, with its folder and that one's parent.
    const size_t for_spool = plan.out == Plan::Stdout::artifact ? 3 : 0;
    return StepNeeds{.held_fds = for_spool, .files = !request.collect.empty()};
  }

 private:
  void begin() override {
    // A partner may have files even if the job never ran.
    if (!context_.has_run && !context_.partners_files) return done();
    Collector::Patience patience{.deadline = Clock::now() + services().phase_limit};
    if (context_.lifecycle.was_cancelled()) patience.search = search_after_cancel;
    Command& main = context_.main;
    auto collect = [request = main.spec().request, result = result(), files = context_.files, patch = context_.patch,
                    of_partner = context_.partners_files, spool = main.take_spool(), &store = services().store,
                    share = main.permit().most_stored, patience](std::stop_token stop) mutable {
      patience.stop = std::move(stop);
      const Work take_all = [&] {
        Collector collector(store, request->limits, share, patience);
        if (spool) collector.take_spool(*spool, request->stdout_artifact);
        // The partner's come first, so that the job can neither crowd them out nor forge them.
        if (of_partner) collect_partners_files(*request->partner, *of_partner, collector);
        if (request->partner) collector.reserve(std::string(partner_folder));
        if (patch) collector.collect(patch->workspace.get(), {std::string(patch_name)}, "");
        if (files) collect_files(*request, *files, "", collector);
        collector.finish(result);
        return success();
      };
      const SandboxFiles* const any = files ? files.get() : of_partner.get();
      const Result<> taken = any != nullptr ? any->as_owner(take_all) : take_all();
      if (!taken && !result.error) result.error = taken.error().with_field("collect");
      return std::move(result);
    };
    const auto take = [this](JobResult with_artifacts) {
      result() = std::move(with_artifacts);
      done();
    };
    work_ = services().workers.start_if(true, std::move(collect), take, request().principal);
  }
};

}  // namespace

constinit const StepKind steps::collect = StepKind::of<Collect>("collect");

}  // namespace entomb
