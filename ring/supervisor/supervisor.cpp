#include "ring/supervisor/supervisor.hpp"

#include <sys/resource.h>
#include <sys/stat.h>

#include "core/base/files.hpp"
#include "core/base/format.hpp"

namespace entomb {
namespace {

Result<size_t> unused_fds() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  ENTOMB_LET(const Fd folder, open_at(AT_FDCWD, "/proc/self/fd", O_RDONLY | O_DIRECTORY));
  // From Linux 6.2 on, the folder's size is the count.
  struct stat status{};
  ::fstat(folder.get(), &status);
  auto open = static_cast<size_t>(status.st_size);
  if (open == 0) {
    ENTOMB_LET(const auto names, list_folder(folder.get()));
    open = names.size();
  }
  return limit.rlim_cur - std::min<size_t>(limit.rlim_cur, open);
}

uint64_t host_memory() { return static_cast<uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE)); }

}  // namespace

Result<std::unique_ptr<Supervisor>> Supervisor::create(Loop& loop, const SupervisorOptions& options, Fd lock) {
  ENTOMB_LET(const JobIdentity identity, choose_job_identity());
  return create(loop, options, identity, launcher_processes(identity, std::move(lock), options.total_memory));
}

Result<std::unique_ptr<Supervisor>> Supervisor::create(Loop& loop, const SupervisorOptions& options,
                                                       const JobIdentity& identity, LauncherStarter starter) {
  std::unique_ptr<Supervisor> self(new Supervisor(loop, identity, options.store, std::move(starter)));
  ENTOMB_TRY(self->launcher_.ensure_running());

  const std::optional<Size> total_memory = self->launcher_.memory_bound().total;
  if (options.total_memory && !total_memory) {
    return make_error(ErrorCode::control_unavailable, "cannot enforce --total-memory: {}",
                      self->launcher_.missing_controls().at(Control::memory).message);
  }
  const Size host{host_memory()};
  const Size own_memory = std::min(host, self->launcher_.memory_bound().enclosing.value_or(host));
  const Size job_memory = std::min(host, total_memory.value_or(host));
  // Cached checkouts count in the total, and the kernel cannot kill them to make room for a job.
  Size cache = options.checkout_cache.value_or(Size{job_memory.bytes / 8});
  if (total_memory) cache = std::min(cache, Size{total_memory->bytes / 2});

  // Under a low limit, spares, workers and cached checkouts give way to jobs.
  ENTOMB_LET(size_t fds, unused_fds());
  fds -= std::min(fds, options.spare_fds);
  const size_t checkouts = std::clamp<size_t>(fds / 200, 1, 32);
  const size_t spares = options.build_ahead ? std::min({options.concurrency + 1, size_t{8}, fds / 100}) : 0;
  const size_t threads = std::clamp<size_t>(fds / 64, 1, std::min<size_t>(options.concurrency + 2, 32));
  const size_t reserved = 16 + 2 * Pool::most_builds + 2 * spares * 8 + threads * 6 + checkouts * 3;
  if (fds < reserved + 16) {
    Error error = make_error(ErrorCode::control_unavailable, "only {} file descriptors are free", fds);
    error.system_error = EMFILE;
    return error.with_fix(formatted("raise the limit (ulimit -n) by {}", reserved + 16 - fds));
  }
  self->whole_ = {options.concurrency, fds - reserved,
                  options.output_memory.value_or(Size{own_memory.bytes / 2}).bytes};
  self->free_ = self->whole_;
  ENTOMB_LET(self->workers_, Workers::create(loop, threads));
  Pool& pool = self->pool_.emplace(loop, self->launcher_, spares);
  Helpers& helpers = *self;
  self->checkouts_.emplace(*self->workers_, self->launcher_, helpers, cache, checkouts);
  self->services_.emplace(JobServices{loop, *self->workers_, self->launcher_, pool, helpers, *self->checkouts_,
                                      self->store_, options.phase_limit});
  return self;
}

// Members go in the order that ends every process before the workers, who may be writing to one, are joined.
Supervisor::~Supervisor() { closing_ = true; }

Supervisor::Entry& Supervisor::add(Submission submission, JobHooks hooks) {
  const std::string id = submission.identity.id;
  Entry& entry = jobs_[id];
  require(!entry.job, "a job id was submitted twice");
  entry.job = std::make_unique<Job>(*services_, std::move(submission), std::move(hooks), [this, id] { finished(id); });
  return entry;
}

void Supervisor::submit(Submission submission, JobHooks hooks) {
  const Share share = submission.share;
  Entry& entry = add(std::move(submission), std::move(hooks));
  Job& job = *entry.job;
  entry.needs = Budget::needed_by(job.request(), job.has_stdin());
  entry.place = queue_.add(share, &entry);
  if (entry.needs.fds > whole_.fds)
    return job.refuse(make_error(ErrorCode::control_unavailable, "too few file descriptors are free; raise ulimit -n{}",
                                 job.request().network.allow.empty() ? "" : ", or lower limits.connections"));
  if (!whole_.covers(entry.needs)) {
    return job.refuse(make_error(ErrorCode::invalid_request,
                                 "limits.output: both streams together exceed the {} that the supervisor has for "
                                 "output; lower it, or raise --output-memory",
                                 to_string(Size{whole_.output_bytes})));
  }
  admit();
}

Helpers::Ticket Supervisor::start(HelperJob job, HostAccess access, Receiver receiver) {
  struct Helper {
    ~Helper() {
      if (!supervisor.closing_) supervisor.cancel(id);
    }
    Supervisor& supervisor;
    std::string id;
    Receiver receiver;
    std::shared_ptr<const SandboxFiles> remains;
  };
  Submission submission{
      .identity = result_for(job.request), .permit = {std::move(access)}, .attachments = std::move(job.attachments)};
  submission.request = std::make_shared<const Request>(std::move(job.request));
  const auto helper = std::make_shared<Helper>(*this, submission.identity.id, std::move(receiver));
  JobHooks hooks;
  hooks.on_remains = [weak = std::weak_ptr(helper)](std::shared_ptr<const SandboxFiles> remains) {
    if (const auto alive = weak.lock()) alive->remains = std::move(remains);
  };
  hooks.on_result = [weak = std::weak_ptr(helper)](const JobResult& result) {
    if (const auto alive = weak.lock()) alive->receiver(result, std::move(alive->remains));
  };
  add(std::move(submission), std::move(hooks)).job->admit();
  return helper;
}

Job* Supervisor::find(const std::string& id) {
  const auto found = jobs_.find(id);
  return found == jobs_.end() ? nullptr : found->second.job.get();
}

void Supervisor::cancel(const std::string& id) {
  if (Job* job = find(id)) job->cancel();
}

// Not the helpers: each ends with the job it works for, and a patch is still wanted after a cancel.
void Supervisor::cancel_all() {
  std::vector<Job*> jobs;
  for (const auto& [id, entry] : jobs_) {
    if (entry.place) jobs.push_back(entry.job.get());
  }
  for (Job* job : jobs) job->cancel();
}

Output Supervisor::output_so_far(const std::string& id, Stream stream) {
  const Job* job = find(id);
  return job != nullptr ? job->output_so_far(stream) : Output();
}

Supervisor::KeptBytes Supervisor::kept_bytes(const std::string& id) {
  const Job* job = find(id);
  if (job == nullptr) return {};
  const uint64_t most = 2 * job->request().limits.kept_output().bytes;
  return {std::min(job->bytes_printed(), most), most};
}

void Supervisor::pause_output(const std::string& id, Stream stream, bool paused) {
  if (Job* job = find(id)) job->pipe(stream).set_paused(paused);
}

void Supervisor::close_output(const std::string& id, Stream stream) {
  if (Job* job = find(id)) job->pipe(stream).close();
}

void Supervisor::hold_back(const std::string& share, bool held) {
  queue_.hold_back(share, held);
  if (!held && !delivery_) delivery_ = loop_.after({}, [this] { deliver(); });
}

void Supervisor::admit() {
  while (Entry* const* next = queue_.next()) {
    Entry& entry = **next;
    if (!entry.place || !free_.covers(entry.needs)) return;
    queue_.start(*entry.place);
    free_.take(entry.needs);
    entry.job->admit();
  }
}

void Supervisor::finished(const std::string& id) {
  const auto found = jobs_.find(id);
  Entry& entry = found->second;
  if (entry.place) {
    if (!entry.place->waiting()) free_.give(entry.needs);
    queue_.remove(*entry.place);
  }
  finished_.push_back(std::move(entry.job));
  jobs_.erase(found);
  if (!delivery_) delivery_ = loop_.after({}, [this] { deliver(); });
}

// Results go out from the top of the loop, where a hook may do anything.
void Supervisor::deliver() {
  for (int count = 0; count < 64 && !finished_.empty(); ++count) {
    const auto job = std::move(finished_.front());
    finished_.pop_front();
    job->deliver();
  }
  if (!finished_.empty() && !delivery_) delivery_ = loop_.after({}, [this] { deliver(); });
  admit();
}

}  // namespace entomb
