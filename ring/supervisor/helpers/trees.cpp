#include "ring/supervisor/helpers/trees.hpp"

#include "core/base/format.hpp"
#include "core/job/image_ref.hpp"
#include "core/text/text.hpp"
#include "sandbox/image/job_trees.hpp"

namespace entomb {
namespace {

// A tree that is being filled. If it has not been committed by the end, that removes its files.
struct Draft {
  Draft(TreeStore& store, Tree tree) : store(&store), tree(std::move(tree)) {}
  Draft(Draft&&) noexcept = default;
  ~Draft() {
    if (!std::exchange(tree.lock, {})) return;
    (void)store->tidy();
  }

  TreeStore* store;
  mutable Tree tree;
};

}  // namespace

Ticket Trees::wait_for(const std::shared_ptr<Task>& task, Receiver receiver) {
  auto waiter = std::make_shared<Receiver>(std::move(receiver));
  task->waiters.push_back(waiter);
  return Ticket([task, waiter] {});
}

// A receiver may destroy the task.
void Trees::finish(Task& task, const Result<Stored>& outcome) {
  task.is_finished = true;
  for (const std::weak_ptr<Receiver>& weak : std::exchange(task.waiters, {})) {
    if (const auto waiter = weak.lock()) (*waiter)(outcome);
  }
}

template <class Work, class Then>
void Trees::on_worker(Task& task, Work work, Then then) {
  task.step = workers_.start_if(
      true, [work = std::move(work)](const std::stop_token&) mutable { return work(); },
      [&task, then = std::move(then)](auto outcome) {
        outcome ? then(std::move(outcome.value())) : finish(task, outcome.error());
      },
      task.client.request->principal);
}

Ticket Trees::keep(Client client, TreeRecipe recipe, Receiver receiver) {
  const auto task = std::make_shared<Task>(Task{std::move(client), std::move(recipe)});
  begin(*task);
  return wait_for(task, std::move(receiver));
}

Ticket Trees::pull(Client client, const std::string& name, Receiver receiver) {
  const Request& request = *client.request;
  // All that could make one job's pull fail where another's would not.
  const std::string key =
      formatted("{} {} {} {} {} {} {} {} {} {} {}", request.principal.size(), request.principal, request.verb, name,
                request.image, request.image_credential, join(request.image_addresses, ","),
                join(request.network.allow, ","), request.scratch, request.waive.size(), request.limits.traffic.bytes);
  std::erase_if(pulls_, [](const auto& entry) { return entry.second.expired() || entry.second.lock()->is_finished; });
  std::shared_ptr<Task> task = pulls_[key].lock();
  if (!task) {
    TreeRecipe recipe{.name = {request.principal, TreeStore::Kind::image, name}, .most = share_of(client.permit)};
    pulls_[key] = task = std::make_shared<Task>(Task{std::move(client), std::move(recipe)});
    prepare_pull(*task);
  }
  return wait_for(task, std::move(receiver));
}

void Trees::prepare_pull(Task& task) {
  using Found = std::pair<TreeStore::Origin, FetchAccess>;
  const auto find = [request = task.client.request, access = task.client.permit.access,
                     &store = store_]() -> Result<Found> {
    ENTOMB_LET(TreeStore::Origin origin, origin_of(*request, access));
    ENTOMB_LET(FetchAccess fetch_access, find_fetch_access(*request, access, store));
    return Found(std::move(origin), std::move(fetch_access));
  };
  on_worker(task, find, [this, &task](Found found) {
    task.recipe.origin = std::move(found.first);
    const std::string& image = task.client.request->image;
    if (ImageRef::parse(image).kind != ImageRef::Kind::folder) return fetch(task, found.second);
    task.recipe.folder = {.field = "image", .from = image, .use = HostAccess::Use::image};
    begin(task);
  });
}

// The helper has room for layers as large as the image, but no more memory than half of what all jobs have.
void Trees::fetch(Task& task, const FetchAccess& access) {
  const Request& request = *task.client.request;
  const uint64_t most = std::min(task.recipe.most.bytes, UINT64_MAX / 8);
  const Size memory = std::min(task.client.permit.helpers.pull_memory, Size{job_memory_.bytes / 2});
  const Size room{request.scratch.empty() ? std::min(2 * most, memory.bytes) : 2 * most};
  HelperJob job = fetch_job(request, task.client.permit.helpers, access, room);
  task.known = access.known;
  job.on_progress = task.client.on_progress;
  const auto take = [this, &task, room, credential = access.credential](const JobResult& helper,
                                                                        std::shared_ptr<const SandboxFiles> files) {
    if (task.client.on_fetch) task.client.on_fetch(helper.network);
    on_worker(
        task, [helper, credential, room] { return read_fetched(helper, credential, room); },
        [this, &task, files = std::move(files)](const FetchedImage& image) { take_fetched(task, image, files); });
  };
  task.step = helpers_.start(std::move(job), task.client.permit.access, take);
}

void Trees::take_fetched(Task& task, const FetchedImage& image, std::shared_ptr<const SandboxFiles> files) {
  TreeRecipe& recipe = task.recipe;
  recipe.digest = image.digest;
  if (image.defaults && !files) return finish(task, make_error(ErrorCode::system, "cannot reach its files"));
  if (image.defaults) {
    recipe.defaults = *image.defaults;
    recipe.folder = {.field = "image", .from = "/workspace/root", .owner = std::move(files)};
    return begin(task);
  }
  const auto add_name = [&store = store_, name = recipe.name, origin = recipe.origin, digest = image.digest,
                         known_as = task.known[image.digest]]() -> Result<Stored> {
    ENTOMB_LET(TreeStore::Held known, store.find({name.principal, name.kind, known_as}));
    if (!known || known->digest != digest)
      return make_error(ErrorCode::system, "it was removed from the store meanwhile").with_fix("try again");
    ENTOMB_TRY(store.add_name(*known, name, origin));
    ENTOMB_TRY(store.tidy());
    return Stored{std::move(known)};
  };
  on_worker(task, add_name, [&task](const Stored& stored) { finish(task, stored); });
}

void Trees::begin(Task& task) {
  const auto make_draft = [&store = store_, &workers = workers_]() -> Result<std::shared_ptr<Tree>> {
    ENTOMB_LET(Tree tree, store.begin());
    const auto draft = workers.share(Draft(store, std::move(tree)));
    return std::shared_ptr<Tree>(draft, &draft->tree);
  };
  on_worker(task, make_draft, [this, &task](const std::shared_ptr<Tree>& draft) { fill(task, draft); });
}

void Trees::fill(Task& task, const std::shared_ptr<Tree>& draft) {
  HelperJob job = store_job(*task.client.request, task.client.permit.helpers, task.recipe, store_, *draft);
  job.in_use = draft;
  const auto take = [this, &task, weak = std::weak_ptr(draft)](const JobResult& helper, const auto&) {
    Result<FilledTree> filled = read_filled(helper, task.recipe.most);
    if (!filled) return finish(task, filled.error());
    filled.value().is_unchanged ? finish(task, Stored()) : commit(task, weak.lock(), std::move(filled.value()));
  };
  task.step = helpers_.start(std::move(job), task.client.permit.access, take);
}

void Trees::commit(Task& task, std::shared_ptr<Tree> draft, FilledTree filled) {
  TreeRecipe recipe = std::exchange(task.recipe, {});
  recipe.base.reset();  // So that it can give way to its successor.
  auto record = [&store = store_, recipe = std::move(recipe), draft = std::move(draft), filled = std::move(filled),
                 share = share_of(task.client.permit)]() -> Result<Stored> {
    draft->digest = recipe.digest.empty() ? filled.digest : recipe.digest;
    draft->defaults = recipe.defaults;
    ENTOMB_TRY(store.commit(*draft, filled.size, recipe.name, recipe.origin, share));
    (void)store.tidy();
    return Stored{std::make_shared<const Tree>(std::move(*draft)), filled.warnings};
  };
  on_worker(task, std::move(record), [&task](const Stored& stored) { finish(task, stored); });
}

}  // namespace entomb
