#include "ring/supervisor/sandboxes/snapshots.hpp"

#include "core/base/format.hpp"
#include "ring/supervisor/harvest/publishing.hpp"

namespace entomb {

using OrderKind = Snapshots::Order::Kind;

void Snapshots::add(Order order) {
  if (orders_.size() >= most_orders)
    return order.done(make_error(ErrorCode::queue_full, "{} snapshots wait in this sandbox", most_orders));
  orders_.push_back(std::move(order));
  context_.open->set_busy(true);
  if (orders_.size() == 1) begin();
}

void Snapshots::take_report(const wire::Report& report, PassedFds& fds) {
  unfinished_.take(report);
  if (report.kind == wire::Report::Kind::answer && on_answer_) std::exchange(on_answer_, {})(report, fds);
}

void Snapshots::ask_init(wire::Instruction::Kind kind, const char* what, std::function<void(PassedFds&)> then) {
  on_answer_ = [this, what, then = std::move(then)](const wire::Report& answer, PassedFds& fds) {
    if (answer.failure.step == wire::Step::none && !fds.incomplete) return then(fds);
    finish(os_error(formatted("cannot {}", what), fds.incomplete ? EMFILE : answer.failure.error));
  };
  context_.init.send(kind, wire::main_command);
}

Result<> Snapshots::check(const Order& order) const {
  if (order.kind == OrderKind::fork && !context_.main.request().overlays.empty())
    return invalid_field("overlays",
                         "what a sandbox has written to an overlay cannot be copied, so it cannot be forked");
  if (order.kind == OrderKind::close && context_.open->has_commands()) {
    return make_error(ErrorCode::save_failed, "a command is running, and closing could leave a file half-written")
        .with_fix("wait for the commands, or cancel them, before you close");
  }
  return order.kind == OrderKind::fork ? success() : may_store(context_, TreeStore::Kind::image, order.name);
}

void Snapshots::begin() {
  const Order& order = orders_.front();
  if (order.kind == OrderKind::close && order.name.empty()) return finish(SandboxCopy());
  if (const Result<> allowed = check(order); !allowed) return finish(allowed.error());
  if (order.kind != OrderKind::close) return wait_for_place();
  context_.open->freeze(true);
  unfinished_ = {};
  ask_init(wire::Instruction::Kind::come_to_rest, "end its background processes", [this](PassedFds&) {
    const Result<> is_whole = unfinished_.check(wire::Unfinished::image);
    is_whole ? wait_for_place() : finish(is_whole.error());
  });
}

void Snapshots::wait_for_place() {
  place_ = context_.services.helpers.take_place(context_.main.permit().helpers_queue_as.value_or(Share()),
                                                [this] { pause(); });
}

void Snapshots::pause() {
  context_.open->freeze(true);
  ask_init(wire::Instruction::Kind::show_layers, "reach its files", [this](PassedFds& fds) {
    const auto files = context_.services.workers.share(SandboxFiles{context_.scratch, std::move(fds[0])});
    const Order& order = orders_.front();
    recipes_ = {image_recipe(context_, files, order.name)};
    const std::vector<Cache>& caches = context_.main.request().caches;
    for (size_t i = 0; order.kind == OrderKind::fork && i < caches.size(); ++i) {
      recipes_.push_back(cache_recipe(context_, caches[i].read_only ? nullptr : files, i));
      recipes_.back().name = {context_.main.request().principal, TreeStore::Kind::cache, ""};
    }
    is_paused_ = true;
    ask_init(wire::Instruction::Kind::pause, "pause its processes", [this](PassedFds&) { store_next(); });
  });
}

void Snapshots::store_next() {
  for (; !recipes_.empty() && !recipes_.front().sandbox; recipes_.pop_front()) {
    copy_.trees.caches.push_back(recipes_.front().base);
    copy_.trees.tops_of_caches.emplace_back();
  }
  if (recipes_.empty()) {
    copy_.checkout = context_.main.checkout;
    copy_.commit = context_.main.result().commit;
    copy_.changed_rules = context_.changed_rules;
    return finish(std::exchange(copy_, {}));
  }
  Trees::Client client{context_.main.spec().request, context_.main.permit()};
  client.permit.helpers_queue_as.reset();  // They use the place that this has taken.
  if (recipes_.size() == 1) client.on_read = [this] { resume(); };
  const auto take = [this](Result<Trees::Stored> stored) {
    if (!stored) return finish(stored.error());
    const HeldTree tree = stored.value().tree ? stored.value().tree : recipes_.front().base;
    if (copy_.trees.image) copy_.trees.tops_of_caches.push_back(stored.value().top);
    (copy_.trees.image ? copy_.trees.caches.emplace_back() : copy_.trees.image) = tree;
    std::ranges::move(stored.value().warnings, std::back_inserter(copy_.warnings));
    recipes_.pop_front();
    store_next();
  };
  work_ = context_.services.trees.keep(std::move(client), recipes_.front(), take);
}

// A sandbox that is being closed stays frozen, since a command's changes would be lost.
void Snapshots::resume() {
  if (std::exchange(is_paused_, false)) context_.init.send(wire::Instruction::Kind::resume, wire::main_command);
  if (orders_.front().kind != OrderKind::close) context_.open->freeze(false);
}

void Snapshots::finish(Result<SandboxCopy> outcome) {
  resume();
  const Order order = std::move(orders_.front());
  orders_.pop_front();
  recipes_.clear();
  copy_ = {};
  work_.reset();
  place_.reset();
  if (!outcome || order.kind != OrderKind::close) context_.open->freeze(false);
  context_.open->set_busy(!orders_.empty());
  if (!orders_.empty()) next_ = context_.services.loop.after({}, [this] { begin(); });
  if (outcome && !order.name.empty()) tell_of_overlays(context_.main.request(), order.name, outcome.value().warnings);
  order.done(std::move(outcome));
}

void Snapshots::give_up() {
  on_answer_ = {};
  next_.reset();
  work_.reset();
  place_.reset();
  recipes_.clear();
  copy_ = {};
  for (const Order& order : std::exchange(orders_, {}))
    order.done(make_error(ErrorCode::sandbox_closed, "the sandbox ended before its files were stored"));
}

}  // namespace entomb
