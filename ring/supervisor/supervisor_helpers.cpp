// Starts helpers and partners, in the place of the job that they work for, or else from the queue.

#include "ring/supervisor/supervisor.hpp"

namespace entomb {
namespace {

// More than the programs that store a tree or make a diff usually take.
constexpr Size memory_per_helper = mebibytes(16);

Submission submission_of(HelperJob& job, const HostAccess& access) {
  Submission submission{.identity = result_for(job.request),
                        .role = Plan::Role::helper,
                        .permit = {access},
                        .attachments = std::move(job.attachments),
                        .seal_home = job.seal_home,
                        .user = std::move(job.user),
                        .program = std::move(job.program)};
  if (!job.id.empty()) submission.identity.id = std::move(job.id);
  submission.request = std::make_shared<const Request>(std::move(job.request));
  return submission;
}

}  // namespace

Ticket Supervisor::start(HelperJob job, const Permit& permit, Receiver receiver) {
  // Only the ticket keeps this alive, so nothing is called once that has been dropped.
  struct Caller {
    Receiver receiver;
    std::function<void(Stream, std::string_view)> on_output;
    std::shared_ptr<const SandboxFiles> files;
  };
  const auto caller = std::make_shared<Caller>(Caller{std::move(receiver), std::move(job.on_output)});
  const std::weak_ptr weak(caller);
  JobHooks hooks;
  hooks.on_files = [weak](std::shared_ptr<const SandboxFiles> files) {
    if (const auto alive = weak.lock()) alive->files = std::move(files);
  };
  if (caller->on_output) {
    hooks.on_output = [weak](Stream stream, std::string_view bytes) {
      if (const auto alive = weak.lock()) alive->on_output(stream, bytes);
    };
  }
  hooks.on_result = [this, weak, in_use = std::move(job.in_use)](const JobResult& result) {
    if (count_helper_) count_helper_(result);
    if (const auto alive = weak.lock()) alive->receiver(result, std::move(alive->files));
  };

  Submission submission = submission_of(job, permit.access);
  const std::string id = submission.identity.id;
  if (permit.helpers_queue_as) {
    queue_helper(std::move(submission), std::move(hooks), *permit.helpers_queue_as);
  } else {
    start_unqueued(std::move(submission), std::move(hooks));
  }
  return Ticket([this, caller, id] {
    if (!closing_) cancel(id);
  });
}

void Supervisor::start_unqueued(Submission submission, JobHooks hooks) {
  require(running() > 0, "a helper is to use another's place, but nobody holds one");
  if (Entry* entry = add_helper(std::move(submission), std::move(hooks))) entry->sandbox->admit();
}

void Supervisor::queue_helper(Submission submission, JobHooks hooks, const Share& share) {
  Entry* const entry = add_helper(std::move(submission), std::move(hooks));
  if (entry == nullptr) return;
  const Command& main = entry->sandbox->main();
  wait_for_place(*entry, share, std::max(Budget::needed_by(main.request(), main.plan()).fds, fds_for_helper));
}

Ticket Supervisor::take_place(const Share& share, std::function<void()> on_place) {
  const auto entry = std::make_shared<Entry>(Entry{.on_place = std::move(on_place), .is_helper = true});
  wait_for_place(*entry, share, fds_for_helper);
  return Ticket([this, entry] {
    if (closing_) return;
    leave_queue(*entry);
    free_.give(entry->taken);
    deliver_soon();
  });
}

// Open sandboxes leave a quarter of the fds to others, and may be waiting for this helper. So it asks for no more.
void Supervisor::wait_for_place(Entry& entry, const Share& share, size_t fds) {
  entry.needs = {.jobs = 1, .fds = std::min(fds, whole_.fds / 4)};
  entry.place = queue_.add_helper(share, &entry);
  deliver_soon();  // Admitting at once could start other jobs in the middle of the caller's step.
}

// Null if it is refused. Its result then says why.
Supervisor::Entry* Supervisor::add_helper(Submission submission, JobHooks hooks) {
  auto [plan, allowed] = plan_for(submission);
  Entry& entry = add_sandbox(std::move(submission), std::move(plan), std::move(hooks));
  entry.is_helper = true;
  if (allowed) return &entry;
  entry.sandbox->main().fail(Verdict::refused, allowed.error());
  return nullptr;
}

// Those that run count in full, since the guard may have last looked before they began. One may always run, because
// its end is what frees its sandbox's files, and what has the queue looked at again.
bool Supervisor::has_memory_for_helper() const {
  const size_t helpers = queue_.running_helpers();
  require(helpers <= running(), "a helper from the queue runs without a place");
  return helpers == 0 || (helpers + 1) * memory_per_helper.bytes <= memory_guard_.value().room().bytes;
}

}  // namespace entomb
