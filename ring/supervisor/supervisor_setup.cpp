// Makes a supervisor, and shares the host's file descriptors and memory out among its parts.

#include <sys/resource.h>
#include <sys/stat.h>

#include <filesystem>
#include <thread>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "ring/supervisor/supervisor.hpp"

namespace entomb {
namespace {

constexpr size_t own_fds = 16 + Plumbing::fds;
constexpr size_t fds_per_build = 2;
constexpr size_t fds_per_spare = 5;
constexpr size_t fds_per_worker = 6;
constexpr size_t fds_per_checkout = 3;
constexpr size_t least_fds_for_jobs = 16;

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
  ENTOMB_LET(const JobIdentity identity, choose_job_identity(!options.single_id));
  return create(loop, options, Platform{identity, launcher_processes(identity, std::move(lock), options.total_memory)});
}

Result<std::unique_ptr<Supervisor>> Supervisor::create(Loop& loop, const SupervisorOptions& options,
                                                       Platform platform) {
  Networks networks;
  if (!options.upstream_proxy.empty()) {
    ENTOMB_LET(networks.upstream,
               in_field("--upstream-proxy", ErrorCode::usage, UpstreamProxy::parse(options.upstream_proxy)));
  }
  std::unique_ptr<Supervisor> self(
      new Supervisor(loop, platform.identity, options.store, std::move(platform.start_launcher)));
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
  Size cache = options.checkout_cache.value_or(Size{options.reuse ? job_memory.bytes / 8 : 0});
  if (total_memory) cache = std::min(cache, Size{total_memory->bytes / 2});

  // Under a low limit, spares, workers and cached checkouts give way to jobs.
  ENTOMB_LET(size_t fds, unused_fds());
  fds -= std::min(fds, options.spare_fds);
  const size_t checkouts = std::clamp<size_t>(fds / 200, 1, 32);
  const size_t templates = options.reuse ? std::clamp<size_t>(fds / 50, 1, 32) : 0;  // Each holds one fd.
  const size_t cores = std::thread::hardware_concurrency();
  const size_t spares = std::min({options.concurrency + 1, std::max<size_t>(cores, 8), fds / 100});
  const Pool::Sizes pool_sizes{.spares = options.build_ahead ? spares : 0,
                               .builds = std::max<size_t>(std::min(cores, fds / 100), 6),
                               .reuse = options.reuse};
  const size_t threads = std::clamp<size_t>(fds / 64, 1, std::min<size_t>(options.concurrency + 2, 32));
  const size_t reserved = own_fds + pool_sizes.builds * fds_per_build + pool_sizes.most_unused() * fds_per_spare +
                          threads * fds_per_worker + checkouts * fds_per_checkout + templates;
  if (fds < reserved + least_fds_for_jobs) {
    Error error = make_error(ErrorCode::control_unavailable, "only {} file descriptors are free", fds);
    error.system_error = EMFILE;
    return error.with_fix(formatted("raise the limit (ulimit -n) by {}", reserved + least_fds_for_jobs - fds));
  }
  self->whole_ = {options.concurrency, fds - reserved,
                  options.output_memory.value_or(Size{own_memory.bytes / 2}).bytes};
  self->free_ = self->whole_;
  ENTOMB_LET(self->workers_, platform.make_workers(loop, threads));
  Pool& pool = self->pool_.emplace(loop, self->launcher_, pool_sizes);
  Helpers& helpers = *self;
  self->checkouts_.emplace(*self->workers_, self->launcher_, helpers, cache, checkouts);
  self->templates_.emplace(loop, *self->workers_, helpers, Templates::Bounds{Size{job_memory.bytes / 8}, templates});
  self->trees_.emplace(*self->workers_, helpers, self->tree_store_, platform.identity);
  const std::string drafts = self->tree_store_.folder_of_drafts();
  self->disk_guard_.emplace(loop, *self->workers_, drafts);
  // A crash may have left jobs' files there.
  if (std::error_code absent; !std::filesystem::is_empty(drafts, absent) && !absent) {
    const auto sweep = [&store = self->tree_store_] {
      store.sweep_drafts();
      return true;
    };
    self->workers_->run(sweep, [](bool) {});
  }
  self->volumes_.emplace(self->trees_->store(), [&workers = *self->workers_](TemporaryFolder folder) {
    return workers.share(std::move(folder));
  });
  self->services_.emplace(JobServices{loop, *self->workers_, self->launcher_, pool, helpers, *self->checkouts_,
                                      *self->templates_, *self->trees_, *self->disk_guard_, *self->volumes_,
                                      self->store_, options.phase_limit,
                                      std::bind_front(&Supervisor::lend_fds, self.get()), std::move(networks)});
  self->guard_memory();
  return self;
}

}  // namespace entomb
