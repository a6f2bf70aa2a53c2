#pragma once

#include <memory>

#include "core/job/job_result.hpp"
#include "core/job/request_fields.hpp"

namespace entomb {

// How a request is to be run. Each member has exactly one value, so two features that claim one stream cannot both be
// written down. The code that runs a job asks the plan what to do, and the request only for names and sizes.
struct Plan {
  enum class Role { job, partner, helper };
  enum class Root { host, folder, stored_image, pulled_image, fork };
  enum class Storage { memory, scratch, disk };
  enum class Network {
    none,
    proxy,  // For a helper, whose programs all use one.
    rules,
    group,  // It may have rules too.
  };
  enum class Stdin {
    none,
    bytes,
    path,    // A file, unless it turns out to be a FIFO, or too large to copy.
    stream,  // The caller feeds it.
    partner,
    terminal,
    streamed_terminal,  // A terminal at which the caller types.
  };
  enum class Stdout { pipe, artifact, null, partner, transcribed_partner, terminal };
  enum class Stderr { pipe, null, terminal };
  // These two are the speed-ups.
  enum class Init { resident, fresh };
  enum class Start { cold, warm };

  RequestKind kind = RequestKind::job;
  Role role = Role::job;
  Root root = Root::host;
  Storage storage = Storage::memory;
  Network network = Network::none;
  Stdin in = Stdin::none;
  Stdout out = Stdout::pipe;
  Stderr err = Stderr::pipe;
  Init init = Init::fresh;
  Start start = Start::cold;
  std::string why_cold;  // Only if the request asks for a warm start.
  // What the request's features cost it, but for `explain` itself. Only filled in for a request that has `explain`.
  std::vector<MissedSpeedup> missed;
  std::shared_ptr<const Plan> partner;

  [[nodiscard]] bool has_terminal() const { return in == Stdin::terminal || in == Stdin::streamed_terminal; }
  // Whether its runner must come with a pipe for stdin. An open sandbox's all do.
  [[nodiscard]] bool has_stdin_pipe() const {
    return kind != RequestKind::job || in == Stdin::path || in == Stdin::stream || in == Stdin::streamed_terminal;
  }
};

// What decides a plan, beside the request.
struct Circumstances {
  RequestKind kind = RequestKind::job;
  Plan::Role role = Plan::Role::job;
  bool streams_stdin = false;
  bool is_fork = false;
};

// The one place that refuses a pair of features, or gives up a speed-up. It is pure. validate() has judged each value
// by itself.
Result<Plan> lower(const Request& request, const Circumstances& circumstances);

}  // namespace entomb
