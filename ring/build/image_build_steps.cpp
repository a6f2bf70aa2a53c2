// A step finds its key, and takes the tree that the store has under that. Otherwise it makes one, under a lock.

#include "core/base/digest.hpp"
#include "core/job/request_json.hpp"
#include "ring/build/failures.hpp"
#include "ring/build/image_build.hpp"
#include "ring/build/step_keys.hpp"

namespace entomb {
namespace {

// The secret keys the digest of the variables, which a server records.
Submission submission_for(Approval approval) {
  Submission submission{
      .identity = result_for(approval.request), .permit = std::move(approval.permit), .share = approval.share};
  submission.identity.request_digest = request_digest(approval.request, random_hex(32));
  submission.request = std::make_shared<const Request>(std::move(approval.request));
  return submission;
}

Result<> add_secret_variables(const dockerfile::Run& run, const dockerfile::Variables& secrets, Request& request) {
  // A command may print a secret, and a server records what a result keeps.
  if (!run.secrets.empty()) request.limits.output = Size();
  if (!run.secrets.empty()) request.limits.on_output_limit = OnOutputLimit::truncate;
  for (const dockerfile::SecretMount& secret : run.secrets) {
    if (!secret.variable.empty()) request.env[secret.variable] = secrets.at(secret.id);
  }
  return validate(request);
}

}  // namespace

void ImageBuild::begin_step() {
  const auto* const copy = std::get_if<dockerfile::Copy>(&step().action);
  if (copy != nullptr && copy->from) current_.origin.tree = trees_[*copy->from];
  if (copy == nullptr || copy->from || copy->sources.empty() || !copy->checksum.empty()) return look_up("");
  if (!copy->url.empty()) return download(*copy, [this, copy] { survey(*copy); });
  current_.origin = {.context = request_->context, .ignore = files_->ignore};
  survey(*copy);
}

void ImageBuild::survey(const dockerfile::Copy& copy) {
  const auto make = [recipe = copy_recipe(*client_.request, copy, current_.origin)](const LayerWork& work) {
    return survey_job(work, recipe);
  };
  work_ = trees().ask_tool(client_, make, [this](Result<Trees::Answered> outcome) {
    if (!outcome) return fail(outcome.error());
    current_.origin.digest = outcome.value().answer.value("digest");
    look_up(current_.origin.digest);
  });
}

// With another range of ids, a step gives other files.
void ImageBuild::look_up(const std::string& sources) {
  const std::string read = formatted("{} {}", trees().identity().first_uid, sources);
  current_.key = key_of_step(step(), trees_, request_->steps, read);
  try_to_claim();
}

// Another build that holds the lock may fail or be cancelled, and this one then takes the step itself. It does so too
// if the other takes longer than a step may, as one that has been stopped does.
void ImageBuild::try_to_claim() {
  struct Claim {
    Fd lock;
    HeldTree cached;
  };
  const auto claim = [name = name_of_step(current_.key), no_cache = request_->no_cache,
                      &store = trees().store()]() -> Result<Claim> {
    ENTOMB_LET(Fd lock, store.try_to_lock(name));
    ENTOMB_LET(HeldTree cached, no_cache ? HeldTree() : store.find(name));
    return Claim{std::move(lock), std::move(cached)};
  };
  on_worker(claim, [this](Claim found) {
    if (found.cached) return finish_step(std::move(found.cached), BuildEvent::State::cached);
    const bool is_patient = !request_->no_cache && Clock::now() - current_.began < client_.request->limits.wall.get();
    if (!found.lock && is_patient) {
      if (!std::exchange(current_.has_waited, true)) tell(BuildEvent::State::waiting);
      pause_ = host_.supervisor.loop().after(std::chrono::milliseconds(50), [this] { try_to_claim(); });
      return;
    }
    current_.lock = std::move(found.lock);
    if (const auto* run = std::get_if<dockerfile::Run>(&step().action)) return prepare_run(*run);
    const auto& copy = std::get<dockerfile::Copy>(step().action);
    copy.checksum.empty() ? write_copy(copy) : download(copy, [this, &copy] { write_copy(copy); });
  });
}

void ImageBuild::write_copy(const dockerfile::Copy& copy) {
  const std::optional<dockerfile::StepNumber> base = step().base;
  TreeRecipe recipe{.base = base ? trees_[*base] : nullptr,
                    .copy = copy_recipe(*client_.request, copy, current_.origin),
                    .name = name_of_step(current_.key)};
  work_ = trees().keep(client_, std::move(recipe), [this](Result<Trees::Stored> stored) {
    if (!stored) return fail(stored.error());
    note_warnings(stored.value().warnings);
    finish_step(std::move(stored.value().tree), BuildEvent::State::done);
  });
}

// A job outlasts its ticket, so its hooks reach the build only while that is held. A result may come
// at once, so it is taken in a later turn of the loop.
void ImageBuild::submit(Submission submission, JobHooks hooks, Ended ended) {
  const auto receiver = std::make_shared<Ended>(std::move(ended));
  const std::weak_ptr wanted(receiver);
  hooks.on_output = [this, wanted](Stream stream, std::string_view bytes) {
    if (!wanted.expired() && listener_.on_output) listener_.on_output(stream, bytes);
  };
  hooks.on_result = [this, wanted, in_use = trees_](JobResult result) {
    if (const auto alive = wanted.lock())
      pause_ = host_.supervisor.loop().after({}, [alive, result = std::move(result)] { (*alive)(result); });
  };
  Ticket job = host_.submit(std::move(submission), std::move(hooks));
  work_ = Ticket::keeping_alive(receiver, std::move(job));
}

void ImageBuild::download(const dockerfile::Copy& copy, std::function<void()> then) {
  const auto approve = [grants = grants(), plan = plan_, &copy] { return grants.for_download(copy); };
  on_worker(approve, [this, then = std::move(then)](Approval approval) {
    Submission submission = submission_for(std::move(approval));
    submission.role = Plan::Role::helper;
    const auto files = std::make_shared<std::shared_ptr<const SandboxFiles>>();
    JobHooks hooks{.on_files = [files](std::shared_ptr<const SandboxFiles> left) { *files = std::move(left); }};
    const auto take = [this, files, then, request = submission.request](const JobResult& result) {
      if (!result.succeeded() || !*files) return fail(failure_of_step(result, *request));
      current_.origin.download = std::move(*files);
      then();
    };
    submit(std::move(submission), std::move(hooks), take);
  });
}

void ImageBuild::prepare_run(const dockerfile::Run& run) {
  if (run.secrets.empty()) return start_run(run, nullptr);
  const auto make = [this, &run](const LayerWork& work) { return secrets_job(work, run.secrets, request_->secrets); };
  work_ = trees().ask_tool(client_, make, [this, &run](Result<Trees::Answered> outcome) {
    outcome ? start_run(run, outcome.value().files) : fail(outcome.error());
  });
}

void ImageBuild::start_run(const dockerfile::Run& run, const std::shared_ptr<const SandboxFiles>& secrets) {
  const HeldTree base = trees_[step().base.value_or(0)];
  const auto make = [grants = grants(), plan = plan_, &run, base, used = granted_images_]() -> Result<Submission> {
    for (const std::string& image : used) ENTOMB_TRY(grants.for_image(image));
    ENTOMB_LET(Approval approval, grants.for_run(run));
    approval.request.image = base->digest;
    ENTOMB_TRY(add_secret_variables(run, grants.build->secrets, approval.request));
    return submission_for(std::move(approval));
  };
  on_worker(make, [this, &run, base, secrets](Submission submission) {
    JobTrees trees{base};
    for (const auto& [uid, gid, mode] : run.cache_owners) trees.tops_of_caches.push_back({uid, gid, mode});
    submission.origin = std::make_shared<const SandboxCopy>(SandboxCopy{std::move(trees)});
    for (const dockerfile::TreeMount& mount : run.mounts)
      submission.attachments.push_back(mount_of_tree(*trees_[mount.from], mount));
    for (size_t i = 0; i < run.secrets.size(); ++i) {
      if (!run.secrets[i].to.empty()) submission.attachments.push_back(mount_of_secret(secrets, i, run.secrets[i].to));
    }
    const auto saved = std::make_shared<HeldTree>();
    const auto check_again = [approver = host_.approver, request = request_, given = given_, plan = plan_,
                              &run]() -> Result<> {
      ENTOMB_TRY(BuildGrants{approver(), request, given}.for_run(run));
      return success();
    };
    JobHooks hooks{
        .on_admission = [check_again](Permit&) { return check_again(); },
        .may_store = [check_again](const Request&, TreeStore::Kind, const std::string&) { return check_again(); },
        .on_saved = [saved](HeldTree tree) { *saved = std::move(tree); }};
    submission.build_step = current_.key;
    const auto take = [this, &run, saved, request = submission.request](const JobResult& result) {
      if (!result.succeeded() || !*saved) return fail_run(run, *request, failure_of_step(result, *request));
      note_warnings(result.warnings);
      finish_step(std::move(*saved), BuildEvent::State::done);
    };
    submit(std::move(submission), std::move(hooks), take);
  });
}

// The tree before it is kept with the step's variables and folder, in place of that of the tag's last failure.
void ImageBuild::fail_run(const dockerfile::Run& run, const Request& request, const Error& error) {
  if (error.is(ErrorCode::cancelled) || error.is(ErrorCode::denied)) return fail(error);
  json::array variables;
  for (const auto& [name, value] : run.env) {
    if (!run.undeclared.contains(name)) variables.emplace_back(formatted("{}={}", name, value));
  }
  const json::object settings{{"Env", std::move(variables)}, {"WorkingDir", run.cwd}};
  const auto take = [this, &run, error, limits = request.limits,
                     network = request.network](Result<Trees::Stored> kept) {
    const Request shown{.limits = limits, .waive = request_->steps.waive, .network = network};
    fail(error, kept ? shell_before(run, shown, kept.value().tree->digest) : "");
  };
  work_ = trees().give_name(client_, trees_[step().base.value_or(0)], json_text(json::object{{"config", settings}}),
                            name_of_step(std::string(TreeStore::before_failure) + request_->tag), take);
}

}  // namespace entomb
