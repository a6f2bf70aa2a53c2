#include "ring/supervisor/pool/pool.hpp"

#include <algorithm>

#include "core/base/format.hpp"
#include "sandbox/supervisor/reports/explain.hpp"
#include "sandbox/supervisor/reports/report.hpp"

namespace entomb {
namespace {

using namespace std::chrono_literals;

constexpr int most_retries = 8;  // Pauses double from 10 ms, so about 2.5 s in all.

// An init pins its mount sources and an old view of the host.
constexpr Duration shelf_life = 30s;

}  // namespace

Pool::Pool(Loop& loop, LauncherLink& launcher, Sizes sizes)
    : loop_(loop), launcher_(launcher), sizes_(sizes), departures_(loop, launcher) {
  begin_epoch();
}

// Replaces the spares. An init of an earlier epoch serves no further job.
void Pool::begin_epoch() {
  ++epoch_;
  for (auto& [spec, shelf] : shelves_) {
    const size_t spares = Clock::now() - shelf.last_use < shelf_life ? shelf.spares : 0;
    clear(shelf);
    shelf.spares = spares;
  }
  Shelf& usual = shelves_[SandboxSpec{.resident = reuses_inits()}];
  usual.spares = std::max(usual.spares, std::min<size_t>(sizes_.spares, 1));
  next_epoch_ = loop_.after(shelf_life, [this] { begin_epoch(); });
  restock();
}

size_t Pool::ready() const {
  size_t count = 0;
  for (const auto& [spec, shelf] : shelves_) count += shelf.ready.size();
  return count;
}

// The fds of only so many are set aside, however many specs and principals there are.
bool Pool::has_room_for_spare() const {
  size_t unused = 0;
  for (const auto& [spec, shelf] : shelves_) unused += shelf.stock() - std::min(shelf.stock(), shelf.waiters.size());
  return unused < sizes_.most_unused();
}

Ticket Pool::acquire(const SandboxSpec& spec, Receiver receiver) {
  departures_.hurry();
  const auto [found, is_new] = shelves_.try_emplace(spec);
  Shelf& shelf = found->second;
  // Spares grow with use, so a spec that is used once wastes none.
  if (!is_new && !spec.is_single_use()) shelf.spares = std::min(shelf.spares + 1, sizes_.spares);
  shelf.last_use = Clock::now();
  std::optional<BuiltSandbox> sandbox;
  if (!shelf.ready.empty()) {
    sandbox = std::move(shelf.ready.back().sandbox);  // The newest is the most likely to be in the processor's cache.
    shelf.ready.pop_back();
  } else if (spec.resident && shelf.waiters.empty()) {
    sandbox = borrow(spec);
  }
  trim();
  if (sandbox) {
    restock_soon();
    receiver(std::move(*sandbox));
    return {};
  }
  const uint64_t waiter = ++waiter_count_;
  shelf.waiters.push_back({waiter, std::move(receiver)});
  restock();
  return Ticket([this, waiter] { withdraw(waiter); });
}

// A spare of another principal's will do if its init has never run a job. Such shelves lie side by side.
std::optional<BuiltSandbox> Pool::borrow(SandboxSpec spec) {
  spec.principal.clear();
  for (auto shelf = shelves_.lower_bound(spec); shelf != shelves_.end(); ++shelf) {
    spec.principal = shelf->first.principal;
    if (spec != shelf->first) break;
    std::list<Watched>& ready = shelf->second.ready;
    const auto unused = std::ranges::find_if(ready, [](const Watched& entry) { return !entry.sandbox.has_served; });
    if (unused == ready.end()) continue;
    BuiltSandbox sandbox = std::move(unused->sandbox);
    ready.erase(unused);
    return sandbox;
  }
  return std::nullopt;
}

void Pool::give_back(const SandboxSpec& spec, BuiltSandbox sandbox) {
  require(spec.resident && sandbox.init, "only a resident init can come back");
  const auto shelf = shelves_.find(spec);
  if (shelf == shelves_.end() || sandbox.epoch != epoch_) return departures_.add_later(std::move(sandbox));
  sandbox.has_served = true;
  shelf->second.returned.push_back(std::move(sandbox));
  restock_soon();
}

// Building at once would compete with a job's start, or with the delivery of its result.
void Pool::restock_soon() {
  if (!restock_) restock_ = loop_.after(2ms, [this] { restock(); });
}

void Pool::withdraw(uint64_t waiter) {
  for (auto& [spec, shelf] : shelves_) {
    if (shelf.waiters.remove_if([&](const Waiter& entry) { return entry.number == waiter; }) > 0) restock_soon();
  }
}

void Pool::drop_spares() {
  for (auto& [spec, shelf] : shelves_) clear(shelf);
}

void Pool::clear(Shelf& shelf) {
  shelf.spares = 0;
  for (BuiltSandbox& sandbox : std::exchange(shelf.returned, {})) retire(std::move(sandbox));
  for (; !shelf.ready.empty(); shelf.ready.pop_front()) {
    shelf.ready.front().event.reset();
    retire(std::move(shelf.ready.front().sandbox));
  }
}

// Takes the spares of the specs that were used longest ago, and forgets the oldest of those that have none.
void Pool::trim() {
  std::vector<Shelves::iterator> newest_first;
  for (auto shelf = shelves_.begin(); shelf != shelves_.end(); ++shelf) {
    if (shelf->second.waiters.empty()) newest_first.push_back(shelf);
  }
  std::sort(newest_first.begin(), newest_first.end(),
            [](auto a, auto b) { return a->second.last_use > b->second.last_use; });
  size_t spares = 0;
  size_t count = 0;
  for (const auto shelf : newest_first) {
    spares += std::max(shelf->second.spares, shelf->second.ready.size());
    const bool forget = ++count > 32 && shelf->second.building.empty();
    if (count > 1 && (spares > 2 * sizes_.spares || forget)) clear(shelf->second);
    if (forget) shelves_.erase(shelf);
  }
}

// This must follow the leaving of any waiter, since the spec of a shelf can hold a job's files.
void Pool::restock() {
  std::erase_if(shelves_, [](const auto& shelf) {
    return shelf.second.waiters.empty() && shelf.second.building.empty() && shelf.first.is_single_use();
  });
  for (auto shelf = shelves_.begin(); shelf != shelves_.end(); ++shelf) renew_returned(shelf);
  while (builds_ < sizes_.builds) {
    const auto next = most_urgent();
    if (next == shelves_.end()) break;
    build(next);
  }
  check_invariants();
}

Pool::Urgency Pool::Shelf::urgency(bool has_room_for_spare) const {
  if (pause) return Urgency::none;
  if (stock() < waiters.size()) return Urgency::waiter;
  if (has_room_for_spare && stock() < waiters.size() + spares) return Urgency::spare;
  return Urgency::none;
}

// Among equally urgent shelves, it picks the one with the fewest builds under way, and then the one that was used
// longest ago. Returns the end if none needs a sandbox.
Pool::Shelves::iterator Pool::most_urgent() {
  const bool has_room = has_room_for_spare();
  const auto rank = [has_room](const Shelves::value_type& entry) {
    const Shelf& shelf = entry.second;
    return std::tuple(shelf.urgency(has_room), -std::ssize(shelf.building), -shelf.last_use.time_since_epoch());
  };
  const auto first = std::ranges::max_element(shelves_, {}, rank);
  return first == shelves_.end() || first->second.urgency(has_room) == Urgency::none ? shelves_.end() : first;
}

void Pool::check_invariants() const {
  size_t new_inits = 0;
  for (const auto& [spec, shelf] : shelves_) {
    require(shelf.waiters.empty() || shelf.ready.empty(), "a job waits beside a sandbox that is ready");
    require(shelf.spares <= sizes_.spares, "a shelf wants more spares than one spec may have");
    require(shelf.spares == 0 || !spec.is_single_use(), "a spare is wanted for a spec that only one job can have");
    for (const Watched& entry : shelf.building) {
      require(spec.resident || !entry.sandbox.has_served, "an init that is not resident builds a second sandbox");
      if (!entry.sandbox.has_served) ++new_inits;
    }
  }
  require(new_inits == builds_ && builds_ <= sizes_.builds, "the count of the launcher's orders is wrong");
}

// Jobs come and go in bursts, so up to twice the spares are kept. Otherwise inits would leave and be replaced all the
// time.
void Pool::renew_returned(Shelves::iterator shelf) {
  for (BuiltSandbox& sandbox : std::exchange(shelf->second.returned, {})) {
    const wire::Instruction renew{wire::Instruction::Kind::renew};
    const size_t spares = has_room_for_spare() ? 2 * shelf->second.spares : 0;
    const bool is_wanted = shelf->second.stock() < shelf->second.waiters.size() + spares;
    if (is_wanted && send_message(sandbox.control.get(), &renew, sizeof renew, {}, MSG_DONTWAIT) >= 0) {
      await_ready(shelf, std::move(sandbox));
    } else {
      departures_.add_later(std::move(sandbox));
    }
  }
}

void Pool::build(Shelves::iterator shelf) {
  if (auto running = launcher_.ensure_running(); !running) return refuse_first(shelf->second, running.error());
  auto sockets = make_message_sockets();
  if (!sockets) return refuse_first(shelf->second, sockets.error());
  const uint64_t group = launcher_.next_group();
  ++builds_;
  std::vector<Fd> fds;
  fds.push_back(std::move(sockets.value().second));
  std::string order = build_order(shelf->first, group, fds);
  launcher_.send(std::move(order), std::move(fds));
  await_ready(shelf, {group, epoch_, std::move(sockets.value().first)});
}

void Pool::await_ready(Shelves::iterator shelf, BuiltSandbox sandbox) {
  auto& building = shelf->second.building;
  const auto entry = building.insert(building.end(), Watched{std::move(sandbox), {}});
  entry->event = loop_.when_readable(entry->sandbox.control.get(), [this, shelf, entry] { built(shelf, entry); });
}

void Pool::built(Shelves::iterator shelf, std::list<Watched>::iterator entry) {
  BuiltSandbox sandbox = std::move(entry->sandbox);
  shelf->second.building.erase(entry);
  if (!sandbox.has_served) --builds_;
  PassedFds fds;
  wire::Report report = receive_report(sandbox.control.get(), fds).value_or(wire::Report());
  size_t next = 0;
  if (!sandbox.has_served && fds.size() > 0) sandbox.init = std::make_unique<ExitWatch>(loop_, std::move(fds[next++]));
  sandbox.runner = Runner::take(wire::main_command, fds, next, shelf->first.piped_stdin);
  for (Fd& socket : sandbox.sockets) socket = std::move(fds[next++]);
  sandbox.why_not_intercepted = report.failure;
  const bool is_too_old = sandbox.has_served && sandbox.epoch != epoch_;
  if (report.kind == wire::Report::Kind::ready && !fds.incomplete && sandbox.init && !is_too_old) {
    shelve(shelf, std::move(sandbox));
  } else if (sandbox.has_served) {
    retire(std::move(sandbox));  // An init gives up at any doubt. A new one will take its place.
  } else {
    retire(std::move(sandbox));
    if (fds.incomplete) report.failure = {wire::Step::resources, EMFILE};
    failed(shelf, report.failure.step != wire::Step::none ? report.failure : launcher_.failure());
  }
  restock();
}

void Pool::shelve(Shelves::iterator shelf, BuiltSandbox sandbox) {
  require(sandbox.init && sandbox.control, "a sandbox without an init is put in stock");
  auto& [building, ready, returned, waiters, spares, failures, last_use, pause] = shelf->second;
  failures = 0;
  if (!waiters.empty()) {
    const Receiver receiver = std::move(waiters.front().receiver);
    waiters.pop_front();
    return receiver(std::move(sandbox));
  }
  if (ready.size() >= 2 * spares || !has_room_for_spare()) return retire(std::move(sandbox));
  const auto entry = ready.insert(ready.end(), Watched{std::move(sandbox), {}});
  // A ready sandbox speaks only to say that it has died.
  entry->event = loop_.when_readable(entry->sandbox.control.get(), [this, shelf, entry] {
    retire(std::move(entry->sandbox));
    shelf->second.ready.erase(entry);
  });
}

// Without a `failure`, the launcher or init was killed, and another try may well work.
void Pool::failed(Shelves::iterator shelf, const std::optional<wire::Failure>& failure) {
  Shelf& stock = shelf->second;
  stock.spares = 0;
  if (stock.waiters.empty() || stock.pause) return;
  if ((!failure || is_transient(*failure)) && stock.failures < most_retries) {
    drop_spares();  // They hold namespaces too.
    stock.pause = loop_.after(10ms * (1 << stock.failures++), [this] { restock(); });
    return;
  }
  refuse_first(stock, failure ? explain_build(*failure, shelf->first)
                              : make_error(ErrorCode::system, "the launcher keeps dying while it builds sandboxes"));
}

void Pool::refuse_first(Shelf& shelf, Error error) {
  shelf.spares = 0;
  if (shelf.waiters.empty()) return;
  const Receiver receiver = std::move(shelf.waiters.front().receiver);
  shelf.waiters.pop_front();
  if (shelf.waiters.empty()) shelf.failures = 0;
  restock_soon();
  receiver(std::move(error));
}

}  // namespace entomb
