#include "ring/supervisor/helpers/trees.hpp"

#include "core/base/format.hpp"
#include "core/job/image_ref.hpp"
#include "sandbox/helper/helper_key.hpp"
#include "sandbox/image/job_trees.hpp"
#include "sandbox/supervisor/spawn/programs.hpp"

namespace entomb {
namespace {

// Once the last user has dropped the thing, a worker removes it, and the layers that nothing needs any more.
template <class Thing>
std::shared_ptr<const Thing> tidied_after(Thing thing, TreeStore& store, Workers& workers) {
  using Tidier = std::unique_ptr<TreeStore, void (*)(TreeStore*)>;
  struct Both {
    Tidier tidier;  // It comes first, so that it goes last.
    Thing thing;
  };
  const auto both = workers.share(Both{Tidier(&store, [](TreeStore* last) { (void)last->tidy(); }), std::move(thing)});
  return {both, &both->thing};
}

}  // namespace

// The receiver may drop its ticket, and with that the task.
void Trees::finish(Task& task, Result<Stored> outcome) { std::exchange(task.receiver, {})(std::move(outcome)); }

void Trees::fail(Task& task, const Error& error) const {
  if (!error.is(ErrorCode::too_large)) return finish(task, error);
  const bool is_cache = task.recipe.name.kind == TreeStore::Kind::cache;
  finish(task, make_error(ErrorCode::store_full, "it is larger than {}", to_string(largest_tree(task)))
                   .with_fix(is_cache ? "raise --cache-size" : "raise --image-store or a policy's max_images"));
}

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

void Trees::run_tool(Task& task, HelperJob job, std::function<void(const JobResult&)> then) {
  job.program = tool_;
  if (task.draft) job.in_use = task.draft;
  task.step = helpers_.start(std::move(job), task.client.permit,
                             [then = std::move(then)](const JobResult& helper, const auto&) { then(helper); });
}

LayerWork Trees::work_for(const Task& task) const {
  return {*task.client.request, task.client.permit.helpers, identity_};
}

TreeStore::Share Trees::share_of(const Task& task) const {
  const Permit& permit = task.client.permit;
  return {permit.most_in_images.value_or(unlimited_size), permit.is_under_policy() && !permit.most_in_images};
}

Size Trees::largest_tree(const Task& task) const {
  const StoreOptions& options = store_.options();
  const TreeStore::Share share = share_of(task);
  const Size most = std::min(share.most, Size{options.image_capacity.bytes / (share.leaves_half ? 2 : 1)});
  return task.recipe.name.kind == TreeStore::Kind::cache ? std::min(most, options.largest_cache) : most;
}

void Trees::make_draft(Task& task, std::function<void()> then) {
  struct Made {
    std::shared_ptr<const TreeStore::Draft> draft;
    bool can_stack;
    std::shared_ptr<const Fd> tool;
  };
  const auto make = [&store = store_, &workers = workers_, tool = tool_]() -> Result<Made> {
    ENTOMB_LET(Fd binary, tool ? Fd() : make_layer_tool_binary());
    ENTOMB_LET(const bool can_stack, store.can_stack_layers());
    ENTOMB_LET(TreeStore::Draft draft, store.begin());
    return Made{tidied_after(std::move(draft), store, workers), can_stack,
                tool ? tool : std::make_shared<const Fd>(std::move(binary))};
  };
  on_worker(task, make, [this, &task, then = std::move(then)](Made made) {
    task.draft = std::move(made.draft);
    task.can_stack = made.can_stack;
    tool_ = std::move(made.tool);
    then();
  });
}

Ticket Trees::keep(Client client, TreeRecipe recipe, Receiver receiver) {
  auto task = std::make_unique<Task>(Task{std::move(client), std::move(recipe), std::move(receiver)});
  make_draft(*task, [this, &task = *task] { fill(task, layers_to_keep(task.recipe, task.can_stack)); });
  return Ticket::keeping_alive(std::move(task));
}

Ticket Trees::give_name(Client client, HeldTree tree, std::string config, TreeStore::Name name, Receiver receiver) {
  auto task = std::make_unique<Task>(
      Task{std::move(client), {.base = std::move(tree), .name = std::move(name)}, std::move(receiver)});
  on_worker(
      *task, [text = std::move(config)] { return ImageConfig::parse(text); },
      [this, &task = *task](ImageConfig parsed) {
        const HeldTree& base = task.recipe.base;
        const TreeStore::Addition addition{.base = base,
                                           .kept = base->layers.size(),
                                           .digest = digest_of_saved(base->layers.back(), false, parsed),
                                           .config = std::move(parsed),
                                           .name = task.recipe.name};
        make_draft(task, [this, &task, addition] { commit(task, addition); });
      });
  return Ticket::keeping_alive(std::move(task));
}

Ticket Trees::ask_tool(Client client, std::function<HelperJob(const LayerWork&)> make_job,
                       const std::function<void(Result<Answered>)>& receiver) {
  auto task = std::make_unique<Task>(
      Task{std::move(client), {}, [receiver](const Result<Stored>& failed) { receiver(failed.error()); }});
  const auto make_tool = [has_one = tool_ != nullptr]() -> Result<Fd> {
    return has_one ? Fd() : make_layer_tool_binary();
  };
  on_worker(*task, make_tool, [this, &task = *task, make_job = std::move(make_job), receiver](Fd binary) {
    if (binary) tool_ = std::make_shared<const Fd>(std::move(binary));
    HelperJob job = make_job(work_for(task));
    job.program = tool_;
    task.step = helpers_.start(std::move(job), task.client.permit, [receiver](const JobResult& helper, auto files) {
      const HelperAnswer answer(helper.out);
      receiver(helper.succeeded() ? Result<Answered>(Answered{answer, std::move(files)}) : failure_of(helper, answer));
    });
  });
  return Ticket::keeping_alive(std::move(task));
}

void Trees::fill(Task& task, size_t kept) {
  if (const HeldTree& base = task.recipe.base; base && kept < base->layers.size()) {
    if (const Result<> can_merge = check_owners(*base, identity_); !can_merge) return finish(task, can_merge.error());
  }
  // A cache's limit is for all its layers. An image's base may be the operator's, and so not count.
  const bool counts_base = task.recipe.name.kind == TreeStore::Kind::cache && kept > 0;
  Size most = largest_tree(task);
  if (counts_base) most.bytes -= std::min(most, task.recipe.base->size(kept)).bytes;
  const auto take = [this, &task, kept, counts_base](const JobResult& helper) {
    auto addition = read_store_answer(helper, identity_, task.recipe, kept);
    // As one layer it is smaller, by all that has been deleted or replaced.
    if (!addition && addition.error().is(ErrorCode::too_large) && counts_base)
      return make_draft(task, [this, &task] { fill(task, 0); });
    if (task.client.on_read) task.client.on_read();
    if (!addition) return fail(task, addition.error());
    const HelperAnswer answer(helper.out);
    task.stored = {.warnings = answer.warnings(), .top = top_in(answer)};
    if (!addition.value()) return finish(task, task.stored);
    commit(task, std::move(*addition.value()));
  };
  run_tool(task, store_job(work_for(task), task.recipe, kept, task.draft->path, most), take);
}

void Trees::commit(Task& task, TreeStore::Addition addition) {
  task.recipe.base.reset();  // So that it can give way to its successor.
  auto record = [&store = store_, &workers = workers_, draft = task.draft, addition = std::move(addition),
                 share = share_of(task)]() mutable -> Result<HeldTree> {
    const bool has_name = !addition.name.text.empty();
    ENTOMB_LET(HeldTree tree, store.commit(*draft, std::move(addition), share));
    if (has_name || !tree) return tree;
    const auto held = tidied_after(std::move(tree), store, workers);
    return HeldTree(held, held->get());
  };
  on_worker(task, std::move(record), [&task](HeldTree tree) {
    task.stored.tree = std::move(tree);
    finish(task, std::move(task.stored));
  });
}

// Each client opens the source and the credential with its own access, before it may join another's pull.
Ticket Trees::pull(Client client, const std::string& name, Receiver receiver) {
  TreeRecipe recipe{.name = {client.request->principal, TreeStore::Kind::image, name}};
  auto task = std::make_unique<Task>(Task{std::move(client), std::move(recipe), std::move(receiver)});
  using Found = std::pair<TreeStore::Origin, FetchAccess>;
  const auto find = [request = task->client.request, permit = task->client.permit]() -> Result<Found> {
    ENTOMB_LET(TreeStore::Origin origin, origin_of(*request, permit.access));
    ENTOMB_LET(FetchAccess access, FetchAccess::find(*request, permit.access, !permit.is_under_policy()));
    return Found(std::move(origin), std::move(access));
  };
  on_worker(*task, find, [this, &task = *task](Found found) {
    task.recipe.origin = std::move(found.first);
    const std::string& image = task.client.request->image;
    if (ImageRef::parse(image).kind != ImageRef::Kind::folder) return join_pull(task, found.second);
    task.recipe.host_folder = image;
    make_draft(task, [this, &task] { fill(task, 0); });
  });
  return Ticket::keeping_alive(std::move(task));
}

// Which stored layers a client may use follows from its principal, which is in the helper's request, and from its verb.
std::string Trees::pull_key(const Task& task, const FetchAccess& access) const {
  const TreeRecipe& recipe = task.recipe;
  // Where all clients hold places, the pull goes on in another's once the first has left. It never waits for one.
  const char* const place = task.client.permit.helpers_queue_as ? "queued" : "placed";
  return key_of(config_job(work_for(task), access, "", largest_tree(task)),
                {place, task.client.request->verb, recipe.name.text, recipe.origin.source, recipe.origin.stamp});
}

void Trees::join_pull(Task& task, const FetchAccess& access) {
  const auto take = [&task](const Result<Stored>& outcome) { finish(task, outcome); };
  const auto pass_on = [on_output = task.client.on_output, on_fetch = task.client.on_fetch](const News& news) {
    const auto* printed = std::get_if<std::string_view>(&news);
    if (printed != nullptr && on_output) on_output(*printed);
    if (printed == nullptr && on_fetch) on_fetch(std::get<std::vector<NetworkUse>>(news));
  };
  task.step = pulls_.join(pull_key(task, access), {take, pass_on},
                          [&](Pulls::Flight& flight) { return begin_pull(task, access, flight); });
}

// The pull may outlast the client that begins it, so it has a task of its own.
Ticket Trees::begin_pull(const Task& first, const FetchAccess& access, Pulls::Flight& flight) {
  const Client client{first.client.request, first.client.permit};
  auto task = std::make_unique<Task>(
      Task{client, first.recipe, [&flight](const Result<Stored>& outcome) { flight.finish(outcome); }});
  make_draft(*task, [this, &task = *task, access, &flight] { read_config(task, access, flight); });
  return Ticket::keeping_alive(std::move(task));
}

// In both halves the news comes last, since a client that hears it may end the pull.
void Trees::read_config(Task& task, const FetchAccess& access, Pulls::Flight& flight) {
  run_tool(task, config_job(work_for(task), access, task.draft->path, largest_tree(task)),
           [this, &task, access, &flight](const JobResult& helper) {
             const auto plan = [helper, access, client = task.client, identity = identity_,
                                &store = store_]() -> Result<PullPlan> {
               ENTOMB_LET(ImageConfig config, read_config_answer(helper, access.credential));
               return PullPlan::make(*client.request, client.permit.access, identity, std::move(config), store);
             };
             on_worker(task, plan,
                       [this, &task, access, &flight](const PullPlan& made) { unpack(task, access, made, flight); });
             flight.tell(helper.network);
           });
}

void Trees::unpack(Task& task, const FetchAccess& access, const PullPlan& plan, Pulls::Flight& flight) {
  HelperJob job = unpack_job(work_for(task), access, plan, task.draft->path, largest_tree(task));
  job.on_output = [&flight](Stream stream, std::string_view bytes) {
    if (stream == Stream::err) flight.tell(bytes);
  };
  run_tool(task, std::move(job), [this, &task, credential = access.credential, plan, &flight](const JobResult& helper) {
    TreeStore::Addition addition{.name = task.recipe.name, .origin = task.recipe.origin};
    task.stored.warnings = HelperAnswer(helper.out, credential).warnings();
    if (const Result<> read = read_unpack_answer(helper, credential, identity_, plan, addition)) {
      commit(task, std::move(addition));
    } else {
      on_worker(task, [] { return Result<bool>(true); }, [this, &task, read](bool) { fail(task, read.error()); });
    }
    flight.tell(helper.network);
  });
}

Ticket Trees::export_image(Client client, const std::string& tag, const std::string& helper, Receiver receiver) {
  auto task = std::make_unique<Task>(Task{std::move(client), {}, std::move(receiver)});
  using Found = std::pair<HeldTree, Fd>;
  const auto find = [request = task->client.request, access = task->client.permit.access, identity = identity_,
                     &store = store_]() -> Result<Found> {
    ENTOMB_LET(HeldTree image, find_named(*request, store, access));
    ENTOMB_TRY(check_owners(*image, identity));
    if (image->is_on_host)
      return make_error(ErrorCode::image_failed,
                        "it is a snapshot of a sandbox without an image, so it has no root of its own");
    ENTOMB_LET(Fd tool, make_layer_tool_binary());
    return Found(std::move(image), std::move(tool));
  };
  on_worker(*task, find, [this, &task = *task, tag, helper](Found found) {
    tool_ = std::make_shared<const Fd>(std::move(found.second));
    HelperJob job = export_job(work_for(task), found.first, tag);
    job.id = helper;
    job.on_output = [&task](Stream stream, std::string_view bytes) {
      if (stream == Stream::out) task.client.on_output(bytes);
    };
    run_tool(task, std::move(job), [&task, image = found.first](const JobResult& ended) {
      finish(task, ended.succeeded() ? Result<Stored>(Stored{image}) : failure_of(ended, HelperAnswer(ended.err)));
    });
  });
  return Ticket::keeping_alive(std::move(task));
}

}  // namespace entomb
