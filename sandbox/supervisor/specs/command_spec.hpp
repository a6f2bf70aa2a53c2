#pragma once

#include "core/job/command_defaults.hpp"
#include "core/job/file_piece.hpp"
#include "sandbox/supervisor/specs/file_access.hpp"
#include "sandbox/supervisor/specs/given_files.hpp"
#include "sandbox/supervisor/specs/job_user.hpp"
#include "sandbox/supervisor/specs/stdin_source.hpp"
#include "sandbox/wire/runner.hpp"

namespace entomb {

// One partner's ends of what joins the two. The supervisor keeps them open until that side is dead and its end is
// known, so the other side can meet no end of file and no SIGPIPE before then.
struct PartnerEnds {
  Fd in;
  Fd out;
  Fd gate;  // A socket on which the two runners wait for each other.
};

// All that a runner is given at the last moment. Copying it is cheap, and any thread may use it.
struct CommandSpec {
  using Action = wire::CommandSpec::Action;

  std::shared_ptr<const Request> request;  // A get has its path as argv[0].
  Action action = Action::execute;
  std::shared_ptr<const CommandDefaults> defaults;       // May be null.
  std::shared_ptr<const JobUser> user;                   // Of its sandbox. Null for `job`.
  std::shared_ptr<const Fd> program;                     // See HelperJob.
  std::shared_ptr<const std::vector<FilePiece>> pieces;  // Of a put.
  std::shared_ptr<const Fd> warm_dump;
  std::shared_ptr<const PartnerEnds> partner_ends;
  // Only for the main command and the puts of a sandbox that has a writable cache.
  std::shared_ptr<const GivenFiles> given_files;
  bool is_streamed = false;        // The supervisor has a source of its own for a stdin pipe.
  StdinSource::OwnFile own_stdin;  // Takes the place of the request's stdin.
  Size most_stdin_bytes = gibibytes(1);
  Size most_memory = unlimited_size;  // A further command cannot have more than its sandbox.
  bool copies_checkout = false;
  bool stdout_to_null = false;
  bool stderr_to_null = false;
  bool confined = false;     // See wire::CommandSpec.
  bool keep_files = false;   // Init is to hand over the sandbox's files at the end.
  bool keep_layers = false;  // See wire::CommandSpec.
  bool seal_home = false;    // See wire::CommandSpec.

  // What its command starts with.
  [[nodiscard]] const std::vector<std::string>& argv() const;
  // Without HOME and USER, if those are to come from its user's account.
  [[nodiscard]] std::map<std::string, std::string> environment() const;
  [[nodiscard]] std::string working_folder() const;
  [[nodiscard]] bool outlives_oom_kill() const;

  // Whether send() cannot block: it opens no file, and the socket's buffer takes all of it.
  [[nodiscard]] bool is_small() const;

  struct Sent {
    Fd standard_input;  // If it is to be fed to a pipe.
    std::vector<std::string> warnings;
  };
  // Gives a ready runner its limits, its command and its inputs. The runner's death is no error here, since init's
  // report gives the cause.
  [[nodiscard]] Result<Sent> send(const FileAccess& file_access, int socket) const;
};

// The field that an input's number stands for, in a failure.
std::string input_field(const Request& request, uint32_t index);

}  // namespace entomb
