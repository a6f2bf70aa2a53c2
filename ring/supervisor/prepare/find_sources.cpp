// Looks up the sandbox's user, and all that is to be mounted: the image, the caches, the volumes, the scratch folder,
// and the host's files.

#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "ring/supervisor/steps/lists.hpp"
#include "sandbox/image/find_user.hpp"
#include "sandbox/supervisor/cgroups/controls.hpp"
#include "sandbox/supervisor/specs/sources.hpp"

namespace entomb {
namespace {

// What the worker starts from, and adds to.
struct FoundSources {
  SandboxSpec spec;
  JobTrees trees;
  std::shared_ptr<const JobUser> user;  // Null for `job`.
  std::shared_ptr<const TemporaryFolder> scratch;
  MissingControls missing;  // What its scratch folder cannot enforce.
  HeldVolumes volumes;
};

struct SourceFinder {
  Result<FoundSources> operator()(std::stop_token stop) {
    access.stop = std::move(stop);
    ENTOMB_TRY(find_trees(*request, store, access.access, found.trees));
    ENTOMB_TRY(add_attachments(*request, found.trees, store, found.spec));
    ENTOMB_TRY(add_volumes());
    Fd folder;
    ENTOMB_LET(const LayerStack image,
               in_field("image", ErrorCode::image_failed, open_image(found.spec, access.access, folder)));
    ENTOMB_TRY(in_field("user", ErrorCode::image_failed, add_user(image)));
    if (found.trees.image && !found.spec.users.is_job())
      ENTOMB_TRY(in_field("image", ErrorCode::image_failed, check_owners(*found.trees.image, identity)));
    ENTOMB_LET(Sources sources, find_sources(*request, std::move(found.spec), image, access, identity, store));
    found.spec = std::move(sources.spec);
    if (sources.scratch) {
      // Shared here on the worker, so that it is removed off the loop even if the step is withdrawn.
      found.scratch = workers.share(std::move(sources.scratch->folder));
      found.missing = std::move(sources.scratch->missing);
    }
    return std::move(found);
  }

  Result<> add_volumes() {
    for (const Volume& volume : request->volumes) {
      const std::string field = formatted("volumes[{}]", found.volumes.size());
      ENTOMB_LET(auto held, in_field(field, ErrorCode::mount_failed, volumes.hold(request->principal, volume)));
      using enum wire::Mount::Kind;
      found.spec.attachments.push_back({.field = field,
                                        .from = held->path,
                                        .to = job_path(volume.to),
                                        .kind = volume.read_only ? read_only : writable,
                                        .use = std::nullopt,
                                        .is_volume = true});
      found.volumes.push_back(std::move(held));
    }
    return success();
  }

  Result<> add_user(const LayerStack& image) {
    if (!found.user) {
      const std::string images_user = found.trees.image ? found.trees.image->config.user : "";
      ENTOMB_LET(JobUser user, find_user(*request, image.roots().empty() ? nullptr : &image, images_user, identity));
      if (user.ids.is_job()) return success();
      found.user = std::make_shared<const JobUser>(std::move(user));
    }
    found.spec.users = found.user->ids;
    if (!found.spec.is_bare) found.spec.home = found.user->home;
    return success();
  }

  std::shared_ptr<const Request> request;
  FileAccess access;
  JobIdentity identity;
  Workers& workers;
  TreeStore& store;
  Volumes& volumes;
  FoundSources found;
};

// A grader's file must not land in the agent's home by a slip.
Result<> check_puts_nothing_in_home(const CommandSpec& command, const std::string& sandboxs_user) {
  const auto is_in_home = [](const FilePiece& piece) { return is_within(job_path(piece.path), home_path); };
  if (!command.pieces || std::ranges::none_of(*command.pieces, is_in_home)) return success();
  return invalid_field("user", formatted("~/ is the home of the sandbox's user, {}", quote(sandboxs_user)))
      .with_fix("write the path in full");
}

class FindSources final : public Step {
 public:
  using Step::Step;
  static std::optional<StepNeeds> needs(const Request& request, const Plan& plan) {
    const size_t locks_on_trees = (plan.root != Plan::Root::host ? 1 : 0) + request.caches.size();
    constexpr size_t files_of_the_store = 6;
    return StepNeeds{.held_fds = locks_on_trees + 2 * request.overlays.size() + 2 * request.volumes.size(),
                     .passing_fds = uses_trees(request) ? files_of_the_store : 0};
  }

 private:
  void begin() override {
    const bool blocks = has_host_sources(request()) || uses_trees(request()) || plan().root == Plan::Root::fork ||
                        !context_.spec.attachments.empty();
    SourceFinder finder{context_.main.spec().request,
                        context_.main.file_access(),
                        services().launcher.identity(),
                        services().workers,
                        services().trees.store(),
                        services().volumes,
                        {context_.spec, context_.trees, context_.main.spec().user}};
    const auto take = [this](Result<FoundSources> found) {
      const Result<> taken = found ? keep(std::move(found.value())) : found.error();
      taken ? done() : fail(Verdict::refused, taken.error());
    };
    work_ = services().workers.start_if(blocks, std::move(finder), take, request().principal);
  }

  Result<> keep(FoundSources found) {
    context_.spec = std::move(found.spec);
    context_.trees = std::move(found.trees);
    context_.scratch = std::move(found.scratch);
    context_.volumes = std::move(found.volumes);
    Command& main = context_.main;
    main.set_defaults(defaults_of(request(), context_.trees), std::move(found.user));
    if (context_.trees.image) result().image = context_.trees.image->digest;
    if (plan().kind == RequestKind::job && main.spec().argv().empty())
      return invalid_field("argv", "is required, since the image has no Entrypoint and no Cmd");
    if (!found.missing.empty()) {
      context_.missing.merge(found.missing);
      ENTOMB_TRY(settle_controls(request(), context_.missing, result()));
    }
    return check_command(main);
  }

  Result<> check_command(Command& command) override {
    const wire::Users& users = context_.spec.users;
    if (users.pretends) command.result().waived.emplace_back(name_of(Control::users));
    const std::string& wanted = command.request().user;
    const std::string own = users.is_job() ? "job" : context_.main.spec().user->name;
    if (wanted.empty() || wanted == own) return success();
    if (users.is_machine()) return check_puts_nothing_in_home(command.spec(), own);
    return invalid_field("user", formatted("this sandbox's only user is {}", quote(own)))
        .with_fix("open it with --user");
  }
};

}  // namespace

constinit const StepKind steps::find_sources = StepKind::of<FindSources>("setup");

}  // namespace entomb
