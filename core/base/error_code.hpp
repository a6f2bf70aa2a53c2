#pragma once

#include <string_view>

// Each code is listed once, and gives both its enumerator and the name that JSON and Error::code have.
// clang-format off
#define ENTOMB_ERROR_CODES(CODE) \
  /* Entomb or its host failed. */ \
  CODE(system) CODE(control_unavailable) CODE(state_failed) CODE(state_in_use) CODE(store_full) \
  /* The caller asked for something that cannot be. */ \
  CODE(usage) CODE(invalid_request) CODE(invalid_policy) CODE(denied) CODE(not_found) CODE(expired) \
  CODE(key_conflict) \
  CODE(sandbox_closed) CODE(too_many_sandboxes) CODE(transfer_failed) \
  /* A job could not start, or its files could not be had. */ \
  CODE(setup_timeout) CODE(repo_failed) CODE(input_failed) CODE(mount_failed) CODE(cwd_failed) \
  CODE(not_executable) CODE(digest_mismatch) CODE(diff_failed) CODE(collect_timeout) CODE(collect_cancelled) \
  CODE(adopt_failed) CODE(cancelled) CODE(warm_failed) CODE(image_failed) CODE(save_failed) \
  CODE(partner_failed) CODE(build_failed) \
  /* A job ended without a verdict of its own. */ \
  CODE(out_of_memory) CODE(sandbox_lost) CODE(supervisor_lost) \
  /* Of the control socket. */ \
  CODE(parse_error) CODE(invalid_message) CODE(unknown_method) CODE(invalid_result) CODE(too_large) \
  CODE(queue_full) CODE(trail_full) CODE(too_many_calls) CODE(too_many_connections) CODE(draining) CODE(no_server) \
  CODE(connection_lost) \
  /* These never reach a caller. */ \
  CODE(bad_http) CODE(ended) CODE(unresolved) CODE(populated)
// clang-format on

namespace entomb {

#define ENTOMB_AS_ENUMERATOR(name) name,
enum class ErrorCode { ENTOMB_ERROR_CODES(ENTOMB_AS_ENUMERATOR) };
#undef ENTOMB_AS_ENUMERATOR

constexpr std::string_view name_of(ErrorCode code) {
#define ENTOMB_AS_NAME(name) #name,
  constexpr std::string_view names[] = {ENTOMB_ERROR_CODES(ENTOMB_AS_NAME)};
#undef ENTOMB_AS_NAME
  return names[static_cast<size_t>(code)];
}

}  // namespace entomb
