#include "ring/supervisor/pool.hpp"

#include <algorithm>

#include "core/base/format.hpp"
#include "sandbox/supervisor/reports/explain.hpp"
#include "sandbox/supervisor/reports/report.hpp"

namespace entomb {
namespace {

using namespace std::chrono_literals;

constexpr int most_retries = 8;  // Pauses double from 10 ms, so about 2.5 s in all.

// A ready sandbox pins its mount sources and an old view of the host.
constexpr Duration shelf_life = 30s;

}  // namespace

Pool::Pool(Loop& loop, LauncherLink& launcher, size_t spares) : loop_(loop), launcher_(launcher), spares_(spares) {
  renew();
}

void Pool::renew() {
  for (auto& [spec, shelf] : shelves_) {
    const size_t spares = Clock::now() - shelf.last_use < shelf_life ? shelf.spares : 0;
    clear(shelf);
    shelf.spares = spares;
  }
  Shelf& usual = shelves_[SandboxSpec()];
  usual.spares = std::max(usual.spares, std::min<size_t>(spares_, 1));
  renewal_ = loop_.after(shelf_life, [this] { renew(); });
  restock();
}

size_t Pool::ready() const {
  size_t count = 0;
  for (const auto& [spec, shelf] : shelves_) count += shelf.ready.size();
  return count;
}

Ticket Pool::acquire(const SandboxSpec& spec, Receiver receiver) {
  const auto [found, is_new] = shelves_.try_emplace(spec);
  Shelf& shelf = found->second;
  // Spares grow with use, so a spec that is used once wastes none.
  if (!is_new && !spec.is_single_use()) shelf.spares = std::min(shelf.spares + 1, spares_);
  shelf.last_use = Clock::now();
  trim();
  if (shelf.ready.empty()) {
    const uint64_t waiter = ++waiter_count_;
    shelf.waiters.push_back({waiter, std::move(receiver)});
    restock();
    return Ticket([this, waiter] { withdraw(waiter); });
  }
  BuiltSandbox sandbox = std::move(shelf.ready.front().sandbox);
  shelf.ready.pop_front();
  // Building the replacement at once would compete with this job's start.
  if (!restock_) restock_ = loop_.after(2ms, [this] { restock(); });
  receiver(std::move(sandbox));
  return {};
}

void Pool::withdraw(uint64_t waiter) {
  for (auto& [spec, shelf] : shelves_) {
    shelf.waiters.remove_if([&](const Waiter& entry) { return entry.number == waiter; });
  }
}

void Pool::retire(BuiltSandbox sandbox) {
  if (!sandbox.init) return launcher_.release(sandbox.groups, false, {}, 0);
  // Init exits when its socket closes, and the cgroups can go once it has.
  ::shutdown(sandbox.control.get(), SHUT_WR);
  const auto entry = retiring_.insert(
      retiring_.end(),
      Watched{{sandbox.groups, sandbox.groups_are_clean, std::move(sandbox.control), std::move(sandbox.init)}, {}});
  entry->event = loop_.when_readable(entry->sandbox.init.get(), [this, entry] {
    const BuiltSandbox& dead = entry->sandbox;
    PassedFds fds;
    const auto report = receive_report(dead.control.get(), fds);
    Fd network = report && report->kind == wire::Report::Kind::untouched ? std::move(fds[0]) : Fd();
    launcher_.release(dead.groups, dead.groups_are_clean, std::move(network), 2 * spares_);
    retiring_.erase(entry);
  });
}

void Pool::drop_spares() {
  for (auto& [spec, shelf] : shelves_) clear(shelf);
}

void Pool::clear(Shelf& shelf) {
  shelf.spares = 0;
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
    if (count > 1 && (spares > 2 * spares_ || forget)) clear(shelf->second);
    if (forget) shelves_.erase(shelf);
  }
}

void Pool::restock() {
  std::erase_if(shelves_, [](const auto& shelf) {
    return shelf.second.waiters.empty() && shelf.second.building.empty() && shelf.first.is_single_use();
  });
  while (builds_ < most_builds) {
    // Jobs that wait come before spares, and the longest waiting first.
    const auto urgency = [](const Shelf& shelf) {
      const size_t have = shelf.ready.size() + shelf.building.size();
      const int level = shelf.pause || have >= shelf.waiters.size() + shelf.spares ? 0
                        : have < shelf.waiters.size()                              ? 2
                                                                                   : 1;
      return std::tuple(level, -static_cast<int>(shelf.building.size()), -shelf.last_use.time_since_epoch());
    };
    const auto next = std::max_element(shelves_.begin(), shelves_.end(),
                                       [&](auto& a, auto& b) { return urgency(a.second) < urgency(b.second); });
    if (next == shelves_.end() || std::get<0>(urgency(next->second)) == 0) return;
    build(next);
  }
}

void Pool::build(Shelves::iterator shelf) {
  if (auto running = launcher_.ensure_running(); !running) return refuse_first(shelf->second, running.error());
  auto sockets = make_message_sockets();
  if (!sockets) return refuse_first(shelf->second, sockets.error());
  const SandboxSpec& spec = shelf->first;
  SandboxResources resources = launcher_.allot(spares_ > 0 && !spec.proxied && !spec.open && !spec.explained);
  auto& building = shelf->second.building;
  const auto entry =
      building.insert(building.end(), Watched{{resources.groups, false, std::move(sockets.value().first)}, {}});
  ++builds_;
  std::vector<Fd> fds;
  fds.push_back(std::move(sockets.value().second));
  std::string order = build_order(shelf->first, std::move(resources), fds);
  launcher_.send(std::move(order), std::move(fds));
  entry->event = loop_.when_readable(entry->sandbox.control.get(), [this, shelf, entry] { built(shelf, entry); });
}

void Pool::built(Shelves::iterator shelf, std::list<Watched>::iterator entry) {
  BuiltSandbox sandbox = std::move(entry->sandbox);
  shelf->second.building.erase(entry);
  --builds_;
  PassedFds fds;
  wire::Report report = receive_report(sandbox.control.get(), fds).value_or(wire::Report());
  size_t next = 0;
  sandbox.init = std::move(fds[next++]);
  sandbox.runner = Runner::take(wire::main_command, fds, next, shelf->first.piped_stdin);
  sandbox.proxy = std::move(fds[next]);
  if (report.kind == wire::Report::Kind::ready && !fds.incomplete) {
    shelve(shelf, std::move(sandbox));
  } else {
    retire(std::move(sandbox));
    if (fds.incomplete) report.failure = {wire::Step::resources, EMFILE};
    failed(shelf, report.failure.step != wire::Step::none ? report.failure : launcher_.failure());
  }
  restock();
}

void Pool::shelve(Shelves::iterator shelf, BuiltSandbox sandbox) {
  auto& [building, ready, waiters, spares, failures, last_use, pause] = shelf->second;
  failures = 0;
  if (!waiters.empty()) {
    const Receiver receiver = std::move(waiters.front().receiver);
    waiters.pop_front();
    return receiver(std::move(sandbox));
  }
  if (ready.size() >= spares) return retire(std::move(sandbox));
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
  receiver(std::move(error));
}

}  // namespace entomb
