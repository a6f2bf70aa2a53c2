#include "core/job/plan.hpp"

#include "core/job/image_ref.hpp"
#include "core/job/python_argv.hpp"

namespace entomb {
namespace {

constexpr std::string_view streams_are_joined = "partners have each other as stdin and stdout";

bool has_joined_streams(const Request& request, const Circumstances& circumstances) {
  return request.partner || circumstances.role == Plan::Role::partner;
}

Result<Plan::Stdin> lower_stdin(const Request& request, const Circumstances& circumstances) {
  using enum Plan::Stdin;
  const bool is_streamed = circumstances.streams_stdin;
  if (has_joined_streams(request, circumstances)) {
    if (request.standard_input || is_streamed) return invalid_field("stdin", streams_are_joined);
    if (request.terminal) return invalid_field("terminal", streams_are_joined);
    return partner;
  }
  if (is_streamed && !request.key.empty())
    return invalid_field("key", "promises the same stdin, so the job cannot be interactive");
  if (request.terminal) {
    if (request.standard_input)
      return invalid_field("stdin", "a terminal takes only what is streamed to it, as with -i");
    return is_streamed ? streamed_terminal : terminal;
  }
  if (is_streamed) return stream;
  if (!request.standard_input) return none;
  return std::holds_alternative<Bytes>(*request.standard_input) ? bytes : path;
}

Result<Plan::Stdout> lower_stdout(const Request& request, const Circumstances& circumstances) {
  using enum Plan::Stdout;
  const bool is_stored = !request.stdout_artifact.empty();
  const bool is_discarded = request.discards("stdout");
  if (has_joined_streams(request, circumstances)) {
    if (is_stored) return invalid_field("stdout_artifact", streams_are_joined);
    if (is_discarded) return invalid_field("discard", streams_are_joined);
    return request.transcript ? transcribed_partner : partner;
  }
  if (request.transcript) return invalid_field("transcript", "needs a partner");
  if (is_stored) {
    if (is_discarded) return invalid_field("stdout_artifact", "stdout cannot be both stored and discarded");
    if (request.terminal) return invalid_field("stdout_artifact", "cannot be had with a terminal");
    if (request.diff && request.stdout_artifact == patch_name)
      return invalid_field("stdout_artifact", "is the name of the diff");
    return artifact;
  }
  if (is_discarded) return null;
  return request.terminal ? terminal : pipe;
}

Plan::Stderr lower_stderr(const Request& request) {
  if (request.discards("stderr")) return Plan::Stderr::null;
  return request.terminal ? Plan::Stderr::terminal : Plan::Stderr::pipe;
}

Result<Plan::Storage> lower_storage(const Request& request) {
  if (request.limits.disk == Size() && !request.volumes.empty())
    return invalid_field("volumes", "their files count against limits.disk, which is not set").with_fix("give --disk");
  if (request.limits.disk == Size()) return request.scratch.empty() ? Plan::Storage::memory : Plan::Storage::scratch;
  if (!request.scratch.empty())
    return invalid_field("scratch", "limits.disk keeps the job's files in the state folder");
  return Plan::Storage::disk;
}

Plan::Root lower_root(const Request& request, const Circumstances& circumstances) {
  if (circumstances.is_fork) return Plan::Root::fork;
  if (request.image.empty()) return Plan::Root::host;
  const ImageRef::Kind kind = ImageRef::parse(request.image).kind;
  if (kind == ImageRef::Kind::folder) return Plan::Root::folder;
  return kind == ImageRef::Kind::stored ? Plan::Root::stored_image : Plan::Root::pulled_image;
}

Plan::Network lower_network(const Network& network, const Circumstances& circumstances) {
  if (!network.group.empty()) return Plan::Network::group;
  if (network.allow.empty()) return Plan::Network::none;
  return circumstances.role == Plan::Role::helper ? Plan::Network::proxy : Plan::Network::rules;
}

Result<> check_prerequisites(const Request& request, const Plan& plan) {
  if (request.diff && !request.repo) return invalid_field("diff", "needs a repo to compare with");
  if (request.ends_with_partner && !request.partner) return invalid_field("ends_with_partner", "needs a partner");
  if (!request.save.empty() && plan.root == Plan::Root::host)
    return invalid_field("save", "needs an image to start from; the host's /usr cannot be saved");
  return success();
}

Result<Plan> lower_partner(const Request& job) {
  const Request& partner = *job.partner;
  for (const char* path : {"partner", "transcript", "ends_with_partner", "key", "diff"}) {
    if (!request_field(path).member.is_default(partner)) return invalid_field(path, "only the job itself may have it");
  }
  if (!partner.principal.empty() && partner.principal != job.principal)
    return invalid_field("principal", "must be the job's");
  return lower(partner, {.role = Plan::Role::partner});
}

// Each of the next three is empty if the job keeps the speed-up.
std::string_view why_no_spare(const Request& request, const Plan& plan) {
  if (plan.storage != Plan::Storage::memory) return "its folder on disk is made for it alone";
  if (plan.root == Plan::Root::fork) return "it is a copy of another sandbox";
  if (plan.root == Plan::Root::folder) return "its image is a folder, which may have changed; pull it to store it";
  if (request.repo && request.repo->overlay) return "its checkout is mounted as an overlay";
  return {};
}

std::string_view why_no_resident_init(const Request& request, const Plan& plan) {
  if (plan.role == Plan::Role::helper) return "a helper may hold credentials";
  if (plan.network != Plan::Network::none) return "a job with a network gets a network namespace of its own";
  return why_no_spare(request, plan);
}

std::string why_no_warm_start(const Request& request, const Plan& plan) {
  if (plan.out == Plan::Stdout::null || plan.err == Plan::Stderr::null)
    return "its template's streams are pipes, so it cannot discard one";
  if (plan.has_terminal()) return "its template's streams are pipes, so it cannot have a terminal";
  if (!request.network.hostname.empty() || plan.network == Plan::Network::group)
    return "its template would have another host name or address, which an import can keep";
  if (!request.volumes.empty()) return "its template would not have its volumes, where an import can look";
  const auto words = count_interpreter_words(request.argv);
  return words ? "" : words.error();
}

void choose_speedups(const Request& request, Plan& plan) {
  const auto keeps = [&](const char* speedup, std::string_view why_not) {
    if (request.explain && !why_not.empty()) plan.missed.push_back({speedup, std::string(why_not)});
    return why_not.empty();
  };
  if (plan.kind == RequestKind::command) return;
  // The pool needs no word of this one: it builds none ahead for a spec that holds such a mount.
  keeps("spare_sandbox", why_no_spare(request, plan));
  if (plan.kind == RequestKind::sandbox) return;
  // With `explain`, init is forked without the launcher's filter, so it must serve no other job.
  if (keeps("resident_init", why_no_resident_init(request, plan)) && !request.explain) plan.init = Plan::Init::resident;

  if (request.warm.python.empty()) return;
  plan.why_cold = why_no_warm_start(request, plan);
  if (!keeps("warm_start", plan.why_cold)) return;
  if (request.explain) {
    plan.why_cold = "explain must see every import";
  } else {
    plan.start = Plan::Start::warm;
  }
}

}  // namespace

Result<Plan> lower(const Request& request, const Circumstances& circumstances) {
  Plan plan{.kind = circumstances.kind,
            .role = circumstances.role,
            .root = lower_root(request, circumstances),
            .network = lower_network(request.network, circumstances),
            .err = lower_stderr(request)};
  // A command has its sandbox's limits, but no files of its own.
  if (plan.kind != RequestKind::command) {
    ENTOMB_LET(plan.storage, lower_storage(request));
  }
  ENTOMB_LET(plan.in, lower_stdin(request, circumstances));
  ENTOMB_LET(plan.out, lower_stdout(request, circumstances));
  ENTOMB_TRY(check_prerequisites(request, plan));
  if (request.partner) {
    Result<Plan> partner = lower_partner(request);
    if (!partner) return as_partners(partner.error());
    plan.partner = std::make_shared<const Plan>(std::move(partner.value()));
  }
  choose_speedups(request, plan);
  return plan;
}

}  // namespace entomb
