#pragma once

#include "ring/proxy/proxy.hpp"
#include "ring/supervisor/commands/command.hpp"

// What the fetch of a repository and the pull of an image have in common.
namespace entomb {

// A helper that fetches, with its sources, and its proxy if it has a network.
constexpr size_t fds_for_fetch(bool has_network) {
  return 20 + (has_network ? Proxy::fds_for(fetch_connections + 1) : 0);
}

inline Verdict verdict_of_fetch(const Error& error) {
  const bool is_refusal = error.is(ErrorCode::denied) || error.is(ErrorCode::control_unavailable);
  return is_refusal ? Verdict::refused : Verdict::start_failed;
}

// Adds what a helper has asked of the network to the job's result and its audit trail.
inline void note_fetch(Command& job, std::vector<NetworkUse> network) {
  for (NetworkUse& use : network) {
    use.fetch = true;
    std::vector<NetworkUse>& known = job.result().network;
    const auto is_same = [&](const NetworkUse& other) {
      return other.fetch && other.target == use.target && other.allowed == use.allowed;
    };
    // A pull has two helpers.
    if (const auto earlier = std::ranges::find_if(known, is_same); earlier != known.end()) {
      earlier->connections += use.connections;
      earlier->sent += use.sent;
      earlier->received += use.received;
      if (!use.reason.empty()) earlier->reason = use.reason;
      continue;
    }
    if (job.hooks().on_target) job.hooks().on_target(use);
    known.push_back(std::move(use));
  }
}

}  // namespace entomb
