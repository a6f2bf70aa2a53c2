// Tells what jobs are doing. Inits are asked only when somebody looks, so a job that nobody watches pays nothing.

#include "ring/supervisor/supervisor.hpp"

namespace entomb {

struct Supervisor::Look {
  std::vector<std::string> ids;
  std::function<void(std::vector<Activity>)> done;
  Pending timer;
};

std::vector<std::string> Supervisor::live_ids() const {
  std::vector<std::string> ids;
  for (const auto& [id, entry] : entries_) {
    const bool is_transfer = entry.command && entry.command->spec().action != CommandSpec::Action::execute;
    if (!entry.is_helper && !is_transfer) ids.push_back(id);
  }
  return ids;
}

Ticket Supervisor::look_at(std::vector<std::string> ids, std::function<void(std::vector<Activity>)> done) {
  auto look = std::make_unique<Look>(Look{std::move(ids), std::move(done)});
  for (const std::string& id : look->ids) {
    if (Sandbox* sandbox = sandbox_around(id)) sandbox->measure();
  }
  await_figures(*look, std::chrono::milliseconds(1));
  return Ticket::keeping_alive(std::move(look));
}

Sandbox* Supervisor::sandbox_around(const std::string& id) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return nullptr;
  return found->second.sandbox ? found->second.sandbox.get() : find_sandbox(found->second.sandbox_of_command);
}

void Supervisor::await_figures(Look& look, Duration pause) {
  look.timer = loop_.after(pause, [this, &look, pause] {
    constexpr Duration longest_pause = std::chrono::milliseconds(128);
    const auto is_awaited = [this](const std::string& id) {
      const Sandbox* const sandbox = sandbox_around(id);
      return sandbox != nullptr && sandbox->is_measuring();
    };
    if (pause < longest_pause && std::ranges::any_of(look.ids, is_awaited)) return await_figures(look, 2 * pause);

    std::vector<Activity> all;
    for (const std::string& id : look.ids) {
      const auto found = entries_.find(id);
      if (found == entries_.end()) continue;
      const Entry& entry = found->second;
      all.push_back(entry.sandbox ? entry.sandbox->activity() : entry.command->activity());
      all.back().sandbox = entry.sandbox_of_command;
    }
    std::exchange(look.done, {})(std::move(all));
  });
}

}  // namespace entomb
