// What the memory guard asks of the supervisor.

#include "ring/supervisor/supervisor.hpp"

namespace entomb {
namespace {

bool runs_unstopped(Sandbox& sandbox) {
  const CommandLifecycle::Phase phase = sandbox.main().phase();
  return phase == CommandLifecycle::Phase::starting || phase == CommandLifecycle::Phase::running;
}

}  // namespace

void Supervisor::guard_memory() {
  const auto is_busy = [this] {
    const bool has_jobs_or_commands = entries_.size() > open_sandboxes_;
    const bool is_opening_a_sandbox = running() + queued() > 0;
    return has_jobs_or_commands || is_opening_a_sandbox || !services_->background.empty();
  };
  const auto drop_caches = [this] {
    const bool had_checkouts = checkouts_->drop_cached();
    return templates_->drop_cached() || had_checkouts;
  };
  memory_guard_.emplace(loop_, *workers_, launcher_,
                        MemoryGuard::Owner{is_busy, [this] { return memory_holders(); }, drop_caches,
                                           [this](const std::string& id, const Error& why) { lose(id, why); }});
}

MemoryGuard::Holders Supervisor::memory_holders() const {
  MemoryGuard::Holders holders;
  std::map<const SandboxFiles*, std::vector<uint64_t>> users_of_checkouts;
  // While a helper from the queue runs, closed sandboxes are giving up their files one after another.
  const bool helpers_are_stalled =
      queue_.running_helpers() == 0 &&
      std::ranges::any_of(entries_, [](const auto& entry) { return entry.second.is_helper && entry.second.place; });
  for (const auto& [id, entry] : entries_) {
    if (!entry.sandbox) continue;
    if (helpers_are_stalled && !entry.sandbox->is_job()) {
      if (const auto files = entry.sandbox->memory_in_harvest())
        holders[entry.sandbox->group()] = {.id = id, .waiting_files = files};
    }
    if (!runs_unstopped(*entry.sandbox)) continue;
    holders[entry.sandbox->group()] = {id, entry.sandbox->is_job()};
    if (const auto& checkout = entry.sandbox->main().checkout)
      users_of_checkouts[checkout.get()].push_back(entry.sandbox->group());
  }
  for (const auto& [checkout, users] : users_of_checkouts) {
    const uint64_t share = checkout->memory().value_or(Size()).bytes / users.size();
    for (const uint64_t group : users) holders[group].checkout = share;
  }
  return holders;
}

void Supervisor::lose(const std::string& id, const Error& why) {
  Sandbox* const sandbox = find_sandbox(id);
  if (sandbox == nullptr) return;
  if (!sandbox->is_job() && sandbox->memory_in_harvest()) return sandbox->lose_harvest(why);
  if (!runs_unstopped(*sandbox)) return;
  // They are listed first, because a command that has no process yet leaves `entries_` as soon as it fails.
  std::vector<Command*> commands{&sandbox->main()};
  for (const auto& [command_id, entry] : entries_) {
    if (entry.sandbox_of_command == id) commands.push_back(entry.command.get());
  }
  for (Command* command : commands) command->fail(Verdict::lost, why);
}

}  // namespace entomb
