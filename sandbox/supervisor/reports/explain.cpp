#include "sandbox/supervisor/reports/explain.hpp"

#include <algorithm>
#include <system_error>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

using wire::Step;

constexpr std::string_view allow_user_namespaces =
    "allow unprivileged user namespaces: on Ubuntu give entomb an AppArmor profile with 'userns,'; in a container use "
    "a seccomp profile that allows clone, unshare and mount. entomb doctor gives the exact fix for this host";

std::string cause_of(const wire::Failure& failure) { return std::generic_category().message(failure.error); }

Error explain_mount(const wire::Failure& failure, const SandboxSpec::Attachment& mount) {
  const auto in_part = [&](std::string_view part, const Error& error) {
    const bool has_parts = mount.use && !mount.owner && mount.use != HostAccess::Use::image;
    return error.with_code(ErrorCode::mount_failed)
        .with_field(has_parts ? formatted("{}.{}", mount.field, part) : mount.field);
  };
  const auto plain = [](const std::string& cause) { return make_error(ErrorCode::system, "{}", cause); };
  const std::string from = quote(mount.from);
  switch (failure.step) {
    case Step::mount_changed:
      return in_part("from", plain(from + " was replaced, or mounted over, after Entomb looked it up"));
    case Step::mount_outlived:
      return in_part("from",
                     plain("the launcher was killed, and the checkout went with it").with_fix("submit the job again"));
    case Step::mount_unreadable:
      return in_part("from",
                     plain("the job's user cannot read " + from)
                         .with_fix(mount.use ? "make it readable, or copy it in with --input" : "make it readable"));
    case Step::overlay:
      return in_part("from", os_error("cannot make an overlay of " + from, failure.error)
                                 .with_fix("the kernel needs overlayfs, and the folder must have no mount beneath it"));
    case Step::mount_target:
      return in_part("to", os_error("cannot mount at " + quote(mount.to), failure.error)
                               .with_fix(failure.error == EROFS ? "inside /usr or another mount the target must exist"
                                         : failure.error == ELOOP
                                             ? "beside an image, a cache or a volume, it may not pass through a link"
                                             : ""));
    default:
      return in_part("from", os_error("cannot mount " + from, failure.error).with_fix("copy it in with --input"));
  }
}

std::string_view failed_path_of(const wire::Report& report) {
  return {report.failed_path.begin(), std::ranges::find(report.failed_path, '\0')};
}

Error explain_transfer(std::string_view verb, const std::string& path, int cause) {
  Error error = os_error(formatted("cannot {} {}", verb, quote(path)), cause, ErrorCode::transfer_failed);
  const auto because = [&](std::string_view reason) {
    return make_error(ErrorCode::transfer_failed, "cannot {} {}: {}", verb, quote(path), reason);
  };
  switch (cause) {
    case ENOENT:
      return error.with_code(ErrorCode::not_found);
    case ENXIO:
      return because("it is neither an ordinary file nor a folder");
    case EXDEV:
      return because("in a verb's sandbox, a path must stay in the workspace or the home, and pass no link or mount");
    case ESPIPE:
      return because("it does not end where this piece begins");
    case EFBIG:
      return because("a get takes no more bytes and files than the sandbox may hold or collect")
          .with_fix("raise --artifacts or --artifact-files");
    case ENOSPC:
      return error.with_fix("raise --workspace or --files");
    default:
      return error;
  }
}

Error explain_exec(const wire::Report& report, const std::string& name) {
  const wire::Failure& failure = report.failure;
  const std::string program = quote(name);
  const std::string_view missing = failed_path_of(report);
  if (!missing.empty()) {
    return make_error(ErrorCode::not_found, "{} needs {}, which is not in the sandbox", program, quote(missing))
        .with_fix(missing.ends_with('\r') ? "a script's #! line must have no CR"
                                          : "give the program with --tool, or that installation with --mount");
  }
  if (failure.error == ENOENT || failure.error == ENOTDIR) {
    const bool bare = name.find('/') == std::string::npos;
    const char* hint = name.find(' ') != std::string::npos ? "argv is literal, so for a shell use: sh -c '...'"
                       : bare ? "if it is on yours, give it with --tool; run an input as ./NAME"
                              : "give it with --input or --mount";
    return make_error(ErrorCode::not_found, "{} is not {}", program, bare ? "on the job's PATH" : "in the sandbox")
        .with_fix(hint);
  }
  const char* hint = failure.error == ENOEXEC  ? "; a script needs a #! line at its very start"
                     : failure.error == EACCES ? "; it must be a file with its executable bit set"
                                               : "";
  return make_error(ErrorCode::not_executable, "cannot execute {}: {}{}", program, cause_of(failure), hint);
}

Error explain_user(const wire::Failure& failure, const CommandSpec& command) {
  const std::string& given = command.request->user;
  const std::string user = quote(given.empty() && command.user ? command.user->name : given);
  switch (failure.error) {
    case ENOENT:
      return make_error(ErrorCode::invalid_request, "the sandbox has no user {}", user)
          .with_fix("give a number, or a name from its /etc/passwd and /etc/group");
    case ERANGE:
      if (command.user && !command.user->lack_of_ids.empty())
        return make_error(ErrorCode::control_unavailable, "cannot become {}: {}", user, command.user->lack_of_ids);
      return make_error(ErrorCode::invalid_request, "cannot become {}: the sandbox has only one user", user);
    case EINVAL:
      return make_error(ErrorCode::invalid_request, "{} has an id above {}", user, wire::id_count - 1);
    default:
      return os_error("cannot become " + user, failure.error);
  }
}

}  // namespace

bool is_transient(const wire::Failure& failure) {
  return failure.error == ENOSPC && (failure.step == Step::network || failure.step == Step::user_namespace);
}

Error explain_build(const wire::Failure& failure, const SandboxSpec& spec) {
  const bool denied = failure.error == EPERM || failure.error == EACCES;
  const auto error = [&](std::string_view what, std::string_view fix) {
    return os_error(formatted("cannot {}", what), failure.error, ErrorCode::control_unavailable).with_fix(fix);
  };
  const std::string_view if_denied = denied ? allow_user_namespaces : "";
  switch (failure.step) {
    case Step::mount_source:
    case Step::mount_changed:
    case Step::mount_outlived:
    case Step::mount_unreadable:
    case Step::mount_target:
    case Step::overlay:
      if (failure.index >= spec.attachments.size()) return error("mount a source", "");
      return explain_mount(failure, spec.attachments[failure.index]);
    case Step::network:
      return error(
          "make a network namespace",
          is_transient(failure) ? "raise the sysctl user.max_net_namespaces, or run fewer jobs at once" : if_denied);
    case Step::user_namespace:
      return error("make the sandbox's namespaces",
                   is_transient(failure)
                       ? "raise the sysctl user.max_user_namespaces (or max_pid_, max_mnt_, max_ipc_, "
                         "max_uts_ or max_cgroup_namespaces), or run fewer jobs at once"
                       : if_denied);
    case Step::map_ids:
      return error("map the job's user",
                   formatted("as root Entomb needs CAP_SETUID, CAP_SETGID and CAP_SETFCAP; otherwise {}",
                             allow_user_namespaces));
    case Step::proc:
      return error("mount /proc",
                   "parts of this host's /proc are masked; in Kubernetes set procMount: Unmasked, in "
                   "Docker pass --security-opt systempaths=unconfined");
    case Step::root:
      // Each detached mount counts as a namespace.
      if (failure.error == ENOSPC) return error("build the sandbox's root", "raise the sysctl user.max_mnt_namespaces");
      [[fallthrough]];
    case Step::workspace:
      return error("build the sandbox's file system",
                   failure.error == EINVAL ? "Entomb cannot run in a chroot or from an initramfs" : if_denied);
    case Step::cgroup:
      if (failure.error == ENOMEM)
        return error("put the job in a cgroup", "files may have filled the memory of its sandbox, or of all jobs");
      return error("put the job in a cgroup", failure.error == ENOSYS
                                                  ? "use a seccomp profile that allows clone3"
                                                  : "start Entomb in a cgroup that is delegated to its user");
    case Step::calls:
      if (failure.index >= std::size(wire::watch_calls)) return error("watch a job", "");
      return error(formatted("call {}", wire::watch_calls[failure.index]),
                   "allow it in the seccomp profile around Entomb, as Entomb's seccomp.json does");
    case Step::limits:
      return error("set the job's limits", "entomb doctor gives the fix for this host");
    case Step::seccomp:
      return error("load the seccomp filter", "the kernel needs CONFIG_SECCOMP_FILTER");
    case Step::privileges:
      return error("drop the job's privileges", if_denied);
    default:
      if (failure.error == EPERM || failure.error == ENOSYS) {
        return error("build a sandbox", "a seccomp profile around Entomb may refuse a call; use Entomb's seccomp.json");
      }
      return error("build a sandbox", "check ulimit -u and -n, the pids limit of Entomb's cgroup, and free memory");
  }
}

CommandLifecycle::Failed explain_start(const wire::Report& report, const CommandSpec& command) {
  const Request& request = *command.request;
  const std::string program = command.argv().empty() ? "" : command.argv()[0];
  const wire::Failure& failure = report.failure;
  const std::string cause = cause_of(failure);
  const auto refuse = [](const std::string& message) {
    return CommandLifecycle::Failed{Verdict::refused, make_error(ErrorCode::control_unavailable, "{}", message)};
  };
  switch (failure.step) {
    case Step::stack:
      return refuse("limits.stack: above Entomb's own hard limit; raise that with ulimit -Hs");
    case Step::cores:
      return refuse("limits.cores: not all of these cores are available to Entomb");
    case Step::workspace_caps:
      return refuse(failure.error == EINVAL ? "limits.workspace or limits.files: too low even for the mount points"
                                            : "limits.workspace: cannot apply it: " + cause);
    case Step::inputs: {
      const char* hint = failure.error == ENOSPC  ? "; raise limits.workspace or limits.files"
                         : failure.error == EROFS ? "; a mount covers its place"
                                                  : "";
      return {Verdict::start_failed, make_error(ErrorCode::input_failed, "{}: cannot stage it: {}{}",
                                                input_field(request, failure.index), cause, hint)};
    }
    case Step::user:
      return {Verdict::start_failed, explain_user(failure, command).with_field("user")};
    case Step::cwd:
      return {Verdict::start_failed,
              make_error(ErrorCode::cwd_failed, "cwd: cannot enter {}: {}", quote(command.working_folder()), cause)};
    case Step::warm:
      return {Verdict::start_failed,
              make_error(ErrorCode::warm_failed, "warm.python: cannot enter the template: {}", cause)};
    case Step::terminal:
      return {Verdict::start_failed,
              make_error(ErrorCode::system, "terminal: cannot make one: {}{}", cause,
                         failure.error == ENOSPC ? "; a sandbox has 32, and the host kernel.pty.max" : "")};
    case Step::partner:
      return {Verdict::start_failed,
              make_error(ErrorCode::partner_failed, "the other of the two partners did not start")};
    case Step::exec:
      return {Verdict::start_failed, explain_exec(report, program)};
    case Step::put: {
      const bool is_known = command.pieces && failure.index < command.pieces->size();
      return {Verdict::start_failed,
              explain_transfer("put", is_known ? (*command.pieces)[failure.index].path : "", failure.error)};
    }
    case Step::get: {
      const std::string_view within = failed_path_of(report);
      return {Verdict::start_failed,
              explain_transfer("get", formatted("{}{}{}", program, within.empty() ? "" : "/", within), failure.error)};
    }
    case Step::commands:
      return {Verdict::refused,
              make_error(ErrorCode::queue_full, "{} commands run in the sandbox, or have left background processes",
                         wire::max_commands)
                  .with_fix("cancel a command, even one that has ended, to kill what it started")};
    default:
      if (report.command != wire::main_command && failure.error == EAGAIN) {
        return {Verdict::start_failed,
                make_error(ErrorCode::system, "the sandbox has as many processes as its --pids allows")
                    .with_fix("cancel a command, even one that has ended, to kill what it started")};
      }
      return {Verdict::refused, explain_build(failure, {})};
  }
}

Error lack_of_interception(int error) {
  return os_error("this host cannot intercept a sandbox's connections", error, ErrorCode::control_unavailable)
      .with_fix("as root: modprobe -a nf_tables nft_chain_nat nft_ct nft_log nft_redir nft_socket nfnetlink_log");
}

}  // namespace entomb
