#include "ring/supervisor/templates.hpp"

namespace entomb {
namespace {

bool has_image(const Result<WarmStart>& outcome) { return outcome && outcome.value().image; }

}  // namespace

Ticket Templates::obtain(const CommandSpec& command, const std::vector<SandboxSpec::Attachment>& attachments,
                         const HostAccess& access, Receiver receiver) {
  std::string why_cold = bounds_.most_entries == 0 ? "reuse is turned off" : why_request_is_cold(*command.request);
  if (!why_cold.empty()) {
    receiver(WarmStart{.why_cold = std::move(why_cold)});
    return {};
  }
  const std::string key = template_key(command, attachments);
  if (Kept* kept = cache_.find(key)) {
    if (has_image(kept->outcome)) kept->expiry = expire(key, bounds_.idle);
    receiver(kept->outcome);
    return {};
  }

  std::erase_if(makings_, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<Making> making = makings_[key].lock();
  if (!making) {
    makings_[key] = making = std::make_shared<Making>();
    making->step = helpers_.start(template_job(command, attachments, cache_.capacity()), access,
                                  [this, key](const JobResult& helper, std::shared_ptr<const SandboxFiles> files) {
                                    take_helpers_end(key, helper, std::move(files));
                                  });
  }
  auto waiter = std::make_shared<Receiver>(std::move(receiver));
  making->waiters.push_back(waiter);
  // Only the tickets keep the making alive, and with it the step that is under way.
  return Ticket([making, waiter] {});
}

void Templates::take_helpers_end(const std::string& key, const JobResult& helper,
                                 std::shared_ptr<const SandboxFiles> files) {
  const Result<std::string> why_cold = read_template_outcome(helper);
  if (!why_cold) return finish(key, helper.principal, why_cold.error());
  if (!why_cold.value().empty()) return finish(key, helper.principal, WarmStart{.why_cold = why_cold.value()});

  // The image keeps all of the helper's files in memory.
  auto open = [files = std::move(files), &workers = workers_](const std::stop_token&) {
    Result<Fd> image = open_image(*files);
    if (!image) return std::pair(WarmStart{.why_cold = image.error().message}, Size());
    return std::pair(WarmStart{workers.share(std::move(image.value()))}, files->memory().value_or(unlimited_size));
  };
  const auto take = [this, key, principal = helper.principal](const std::pair<WarmStart, Size>& opened) {
    finish(key, principal, opened.first, opened.second);
  };
  const std::shared_ptr<Making> making = makings_.at(key).lock();
  making->step = workers_.start_if(true, std::move(open), take, helper.principal);
}

void Templates::finish(const std::string& key, const std::string& principal, const Result<WarmStart>& outcome,
                       Size size) {
  const std::shared_ptr<Making> making = makings_.extract(key).mapped().lock();
  cache_.add(key, principal, {outcome, expire(key, has_image(outcome) ? bounds_.idle : bounds_.retry)}, size);
  for (const std::weak_ptr<Receiver>& weak : making->waiters) {
    if (const auto waiter = weak.lock()) (*waiter)(outcome);
  }
}

void Templates::discard(const std::shared_ptr<const Fd>& image) {
  cache_.remove_if([&](const Kept& kept) { return has_image(kept.outcome) && kept.outcome.value().image == image; });
}

Pending Templates::expire(const std::string& key, Duration delay) {
  return loop_.after(delay, [this, key] { cache_.remove(key); });
}

}  // namespace entomb
