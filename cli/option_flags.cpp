#include "cli/option_flags.hpp"

#include <sched.h>

#include "cli/environment.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"

namespace entomb::cli {
namespace {

size_t usable_cores() {
  cpu_set_t cores;
  return static_cast<size_t>(::sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1);
}

std::string default_state() {
  if (const auto state = variable("XDG_STATE_HOME"); state && state->starts_with('/')) return *state + "/entomb";
  if (const auto home = variable("HOME"); home && home->starts_with('/')) return *home + "/.local/state/entomb";
  return "";
}

}  // namespace

Result<Fd> open_output(const Arguments& arguments, std::string_view flag) {
  const auto path = arguments.last(flag);
  return path ? open_at(AT_FDCWD, *path, O_WRONLY | O_CREAT | O_TRUNC, 0666) : Fd();
}

Result<StoreOptions> store_options(const Arguments& arguments) {
  StoreOptions options{absolute_path(arguments.last("--state").value_or(default_state()))};
  ENTOMB_TRY(read_flag(arguments, "--store-size", parse_size, options.capacity));
  ENTOMB_TRY(read_flag(arguments, "--retention", parse_duration, options.retention));
  ENTOMB_TRY(read_flag(arguments, "--image-store", parse_size, options.image_capacity));
  ENTOMB_TRY(read_flag(arguments, "--cache-size", parse_size, options.largest_cache));
  return options;
}

Result<SupervisorOptions> supervisor_options(const Arguments& arguments) {
  SupervisorOptions options{.concurrency = usable_cores()};
  ENTOMB_TRY(read_flag(arguments, "--jobs", parse_count, options.concurrency));
  if (options.concurrency == 0 || options.concurrency > 1'000'000)
    return make_error(ErrorCode::usage, "--jobs: must be above 0, and at most 1000000");
  ENTOMB_TRY(read_flag(arguments, "--output-memory", parse_size, options.output_memory));
  ENTOMB_TRY(read_flag(arguments, "--checkout-cache", parse_size, options.checkout_cache));
  ENTOMB_TRY(read_flag(arguments, "--total-memory", parse_size, options.total_memory));
  if (options.total_memory && *options.total_memory < mebibytes(8))
    return make_error(ErrorCode::usage, "--total-memory: must be at least 8MiB; a bare number is bytes");
  options.reuse = !arguments.has("--no-reuse");
  options.single_id = arguments.has("--single-id");
  options.upstream_proxy = arguments.last("--upstream-proxy").value_or(variable("ENTOMB_UPSTREAM_PROXY").value_or(""));
  ENTOMB_LET(options.store, store_options(arguments));
  return options;
}

}  // namespace entomb::cli
