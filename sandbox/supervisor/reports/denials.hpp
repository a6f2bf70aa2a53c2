#pragma once

#include "core/job/host_access.hpp"
#include "core/job/job_result.hpp"
#include "sandbox/wire/init.hpp"

namespace entomb {

struct WitnessedClue {
  wire::Clue clue;
  wire::FailedPath text;
};

// Turns init's clues and the proxy's denials into the result's `denied`, with the likeliest cause first. It blocks,
// since it looks the paths up on the host; but only as far as `access` would let the request mount them.
std::vector<Denial> rank_denials(const std::vector<WitnessedClue>& clues, const Request& request,
                                 const JobResult& result, const HostAccess& access);

}  // namespace entomb
