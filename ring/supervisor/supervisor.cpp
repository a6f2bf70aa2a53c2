#include "ring/supervisor/supervisor.hpp"

#include <sys/resource.h>

#include "core/base/files.hpp"
#include "core/base/format.hpp"

namespace entomb {
namespace {

Result<size_t> unused_fds() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  ENTOMB_LET(const Fd folder, open_at(AT_FDCWD, "/proc/self/fd", O_RDONLY | O_DIRECTORY));
  ENTOMB_LET(const auto open, list_folder(folder.get()));
  return limit.rlim_cur - std::min<size_t>(limit.rlim_cur, open.size());
}

uint64_t host_memory() { return static_cast<uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE)); }

}  // namespace

Result<std::unique_ptr<Supervisor>> Supervisor::create(Loop& loop, const SupervisorOptions& options) {
  ENTOMB_LET(const JobIdentity identity, choose_job_identity());
  std::unique_ptr<Supervisor> self(new Supervisor(loop, identity));
  ENTOMB_TRY(self->launcher_.ensure_running());

  // A quarter of the fds, at most, goes to spares and to the workers' files.
  ENTOMB_LET(const size_t fds, unused_fds());
  const size_t spares = options.build_ahead ? std::min({options.concurrency + 1, size_t{8}, fds / 100}) : 0;
  const size_t threads = std::clamp<size_t>(fds / 64, 1, std::min<size_t>(options.concurrency + 2, 32));
  const size_t reserved = 8 + 2 * Pool::most_builds + 2 * spares * 6 + threads * 5;
  if (fds < reserved + 16) {
    return make_error("control_unavailable", "only {} file descriptors are free; raise the limit (ulimit -n) by {}",
                      fds, reserved + 16 - fds);
  }
  self->whole_ = {options.concurrency, fds - reserved, options.output_memory.value_or(Size{host_memory() / 2}).bytes};
  self->free_ = self->whole_;
  ENTOMB_LET(self->workers_, Workers::create(loop, threads));
  Pool& pool = self->pool_.emplace(loop, self->launcher_, spares);
  self->services_.emplace(JobServices{loop, *self->workers_, self->launcher_, pool, options.setup_limit,
                                      [supervisor = self.get()](Job& job) { supervisor->finished(job); }});
  return self;
}

// Members go in the order that ends every process before the workers, who may be writing to one, are joined.
Supervisor::~Supervisor() = default;

void Supervisor::submit(Submission submission, JobHooks hooks) {
  const auto job = std::make_shared<Job>(*services_, std::move(submission), std::move(hooks));
  Entry& entry = jobs_[job->id()];
  require(!entry.job, "a job id was submitted twice");
  entry = {job, Budget::needed_by(job->request(), job->has_stdin()), queue_.insert(queue_.end(), &entry)};
  if (!whole_.covers(entry.needs)) {
    return job->refuse(make_error("invalid_request",
                                  "limits.output: both streams together exceed the {} that the "
                                  "supervisor has for output; lower it, or raise --output-memory",
                                  to_string(Size{whole_.output_bytes})));
  }
  admit();
}

Job* Supervisor::find(const std::string& id) {
  const auto found = jobs_.find(id);
  return found == jobs_.end() ? nullptr : found->second.job.get();
}

void Supervisor::cancel(const std::string& id) {
  if (Job* job = find(id)) job->cancel();
}

void Supervisor::cancel_all() {
  std::vector<std::shared_ptr<Job>> jobs;
  jobs.reserve(jobs_.size());
  for (const auto& [id, entry] : jobs_) {
    if (!entry.place_in_queue) jobs.push_back(entry.job);
  }
  for (const Entry* entry : queue_) jobs.push_back(entry->job);
  for (const auto& job : jobs) job->cancel();
}

void Supervisor::pause_output(const std::string& id, Stream stream, bool paused) {
  if (Job* job = find(id)) job->pipe(stream).set_paused(paused);
}

void Supervisor::close_output(const std::string& id, Stream stream) {
  if (Job* job = find(id)) job->pipe(stream).close();
}

void Supervisor::set_held(bool held) {
  held_ = held;
  admit();
}

void Supervisor::admit() {
  while (!held_ && !queue_.empty() && free_.covers(queue_.front()->needs)) {
    Entry& entry = *queue_.front();
    queue_.pop_front();
    entry.place_in_queue.reset();
    free_.take(entry.needs);
    entry.job->admit();
  }
}

void Supervisor::finished(Job& job) {
  const auto found = jobs_.find(job.id());
  Entry& entry = found->second;
  if (entry.place_in_queue) {
    queue_.erase(*entry.place_in_queue);
  } else {
    free_.give(entry.needs);
  }
  finished_.push_back(std::move(entry.job));
  jobs_.erase(found);
  if (!delivery_) delivery_ = loop_.after({}, [this] { deliver(); });
}

// Results go out from the top of the loop, where a hook may do anything, and before the next job is let in, so that a
// hook can hold the queue.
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
