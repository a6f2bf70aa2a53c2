#include "ring/supervisor/helpers/trees.hpp"

#include "core/base/format.hpp"
#include "core/job/image_ref.hpp"
#include "sandbox/helper/helper_key.hpp"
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

// The receiver may drop its ticket, and with that the task.
void Trees::finish(Task& task, Result<Stored> outcome) { std::exchange(task.receiver, {})(std::move(outcome)); }

template <class Work, class Then>
void Trees::on_worker(Task& task, Work work, Then then) {
  task.step = workers_.start_if(
      true, [work = std::move(work)](const std::stop_token&) mutable { return work(); },
      [&task, then = std::move(then)](auto outcome) {
        if (!outcome) return finish(task, outcome.error());
        then(std::move(outcome.value()));
      },
      task.client.request->principal);
}

Ticket Trees::keep(Client client, TreeRecipe recipe, Receiver receiver) {
  auto task = std::make_unique<Task>(Task{std::move(client), std::move(recipe), std::move(receiver)});
  begin(*task);
  return Ticket::keeping_alive(std::move(task));
}

// Each client opens the source and the credential with its own access, before it may join another's pull.
Ticket Trees::pull(Client client, const std::string& name, Receiver receiver) {
  TreeRecipe recipe{.name = {client.request->principal, TreeStore::Kind::image, name}, .most = share_of(client.permit)};
  auto task = std::make_unique<Task>(Task{std::move(client), std::move(recipe), std::move(receiver)});
  using Found = std::pair<TreeStore::Origin, FetchAccess>;
  const auto find = [request = task->client.request, access = task->client.permit.access,
                     &store = store_]() -> Result<Found> {
    ENTOMB_LET(TreeStore::Origin origin, origin_of(*request, access));
    ENTOMB_LET(FetchAccess fetch_access, find_fetch_access(*request, access, store));
    return Found(std::move(origin), std::move(fetch_access));
  };
  on_worker(*task, find, [this, &task = *task](Found found) {
    task.recipe.origin = std::move(found.first);
    const std::string& image = task.client.request->image;
    if (ImageRef::parse(image).kind != ImageRef::Kind::folder) return join_pull(task, found.second);
    task.recipe.folder = {.field = "image", .from = image, .use = HostAccess::Use::image};
    begin(task);
  });
  return Ticket::keeping_alive(std::move(task));
}

// The helper has room for layers as large as the image, but no more memory than half of what all jobs have.
Size Trees::room_to_unpack(const Task& task) const {
  const Size with_layers{2 * std::min(task.recipe.most.bytes, UINT64_MAX / 8)};
  if (!task.client.request->scratch.empty()) return with_layers;
  return std::min({with_layers, task.client.permit.helpers.pull_memory, Size{job_memory_.bytes / 2}});
}

std::string Trees::pull_key(const Task& task, FetchAccess access) const {
  const Request& request = *task.client.request;
  const TreeRecipe& recipe = task.recipe;
  // The known images change whenever another pull ends. Which of them a client may use follows from its principal,
  // which is in the helper's request, and from its verb.
  access.known.clear();
  // Where all clients hold places, the pull goes on in another's once the first has left. It never waits for one.
  const char* const place = task.client.permit.helpers_queue_as ? "queued" : "placed";
  return key_of(fetch_job(request, task.client.permit.helpers, access, room_to_unpack(task)),
                {place, request.verb, recipe.name.text, recipe.origin.source, recipe.origin.stamp,
                 std::to_string(recipe.most.bytes)});
}

void Trees::join_pull(Task& task, const FetchAccess& access) {
  const auto take = [&task](const Result<Stored>& outcome) { finish(task, outcome); };
  const auto pass_on = [on_progress = task.client.on_progress, on_fetch = task.client.on_fetch](const News& news) {
    const auto* printed = std::get_if<std::string_view>(&news);
    if (printed != nullptr && on_progress) on_progress(*printed);
    if (printed == nullptr && on_fetch) on_fetch(std::get<std::vector<NetworkUse>>(news));
  };
  task.step = pulls_.join(pull_key(task, access), {take, pass_on},
                          [&](Pulls::Flight& flight) { return fetch(task, access, flight); });
}

// The pull may outlast the client that begins it, so it has a task of its own.
Ticket Trees::fetch(const Task& first, const FetchAccess& access, Pulls::Flight& flight) {
  const Client client{first.client.request, first.client.permit};
  auto task = std::make_unique<Task>(
      Task{client, first.recipe, [&flight](const Result<Stored>& outcome) { flight.finish(outcome); }});
  const Size room = room_to_unpack(first);
  HelperJob job = fetch_job(*client.request, client.permit.helpers, access, room);
  job.on_progress = [&flight](std::string_view bytes) { flight.tell(bytes); };
  const auto take = [this, &task = *task, &flight, room, access](const JobResult& helper,
                                                                 std::shared_ptr<const SandboxFiles> files) {
    const auto read = [helper, credential = access.credential, room] { return read_fetched(helper, credential, room); };
    on_worker(task, read, [this, &task, files = std::move(files), known = access.known](const FetchedImage& image) {
      if (image.defaults) return take_fetched(task, image, files);
      name_known(task, image.digest, known.contains(image.digest) ? known.at(image.digest) : "");
    });
    flight.tell(helper.network);  // This comes last, since a client that hears it may end the pull.
  };
  task->step = helpers_.start(std::move(job), client.permit, take);
  return Ticket::keeping_alive(std::move(task));
}

void Trees::take_fetched(Task& task, const FetchedImage& image, std::shared_ptr<const SandboxFiles> files) {
  if (!files) return finish(task, make_error(ErrorCode::system, "cannot reach its files"));
  task.recipe.digest = image.digest;
  task.recipe.defaults = image.defaults.value_or(CommandDefaults());
  task.recipe.folder = {.field = "image", .from = "/workspace/root", .owner = std::move(files)};
  begin(task);
}

// The store has the image already, under another name.
void Trees::name_known(Task& task, const std::string& digest, const std::string& known_as) {
  const auto add_name = [&store = store_, name = task.recipe.name, origin = task.recipe.origin, digest,
                         known_as]() -> Result<Stored> {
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
    if (filled.value().is_unchanged) return finish(task, Stored());
    commit(task, weak.lock(), std::move(filled.value()));
  };
  task.step = helpers_.start(std::move(job), task.client.permit, take);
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
