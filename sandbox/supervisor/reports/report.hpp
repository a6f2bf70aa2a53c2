#pragma once

#include "core/job/command_lifecycle.hpp"
#include "sandbox/supervisor/cgroups/total_memory.hpp"
#include "sandbox/supervisor/specs/command_spec.hpp"
#include "sandbox/wire/init.hpp"
#include "sandbox/wire/message.hpp"

// What init says. It lives beside the job, so its words are checked before they are used.
namespace entomb {

// Nothing unless these are the bytes of one well-formed report.
std::optional<wire::Report> read_report(std::string_view bytes);

// Does not block. On nothing, errno is EAGAIN if a report may still come.
std::optional<wire::Report> receive_report(int socket, PassedFds& fds);

// Puts the usage and the limits that were hit into `result`.
CommandLifecycle::Ended account_for(const wire::Report& last, const CommandSpec& command, const MemoryBound& bound,
                                    JobResult& result);

}  // namespace entomb
