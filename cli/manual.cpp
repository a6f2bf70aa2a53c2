#include "cli/manual.hpp"

#include <algorithm>

#include "cli/commands.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

constexpr const char* opening = ".TH ENTOMB 1 \"\" \"Entomb " ENTOMB_VERSION R"roff(" "User Commands"
.nh
.ad l
.SH NAME
entomb \- run untrusted commands in sandboxes that are used once
.SH SYNOPSIS
.B entomb
.I COMMAND
.RI [ FLAGS ]
.RI [ OPERANDS ]
.br
.B entomb
.BR \-\-help " | " \-\-version " | " \-\-manual
.SH DESCRIPTION
Entomb runs each job in new namespaces, with a disposable workspace, no network, none of your environment,
and hard limits.
It needs no root.
A job sees the host's
.I /usr
or an image read-only, and can write only to its own
.IR /workspace ,
.IR /tmp ,
.I /dev/shm
and home.
Files that it makes stay in quarantine until you adopt them.
.PP
A limit that the host cannot enforce refuses the job, unless it is waived.
.B entomb doctor
says what the host lacks, and how to fix it.
.PP
A
.I TIME
is seconds, or a number with a unit: 500ms, 1.5s, 2m, 1h, 7d.
A
.I SIZE
is bytes, or a number with a unit: 64K and 512MiB are binary, 1.5GB is decimal.
Defaults are in parentheses.
)roff";

constexpr const char* closing = R"roff(.SH ENVIRONMENT
.TP
.B ENTOMB_SOCKET
The server to use, in place of
.BR \-\-socket .
.TP
.B ENTOMB_CGROUP
A delegated cgroup v2 folder that holds no process, for the jobs' groups.
Without it Entomb uses its own group, or asks systemd for a scope.
.TP
.B XDG_STATE_HOME
Holds the default state folder,
.IR entomb .
The default is
.IR \(ti/.local/state .
.TP
.B SSL_CERT_FILE
The certificates given to jobs that may use the network, in place of the host's.
.TP
.B ENTOMB_UPSTREAM_PROXY
The default of
.BR \-\-upstream\-proxy ,
which keeps a password off the command line.
.SH EXIT STATUS
Every command exits with 125 if it was misused or Entomb failed, and says why on standard error.
The other statuses are given with each command.
.SH FILES
These are in
.I share/entomb
beneath the prefix that Entomb was installed to.
.TP
.I entomb.service
A systemd unit for
.BR "entomb serve" .
.TP
.IR pod.yaml ", " seccomp.json ", " apparmor/
A Kubernetes pod, and the profiles for containers and for Ubuntu.
.SH SEE ALSO
.BR cgroups (7),
.BR namespaces (7),
.BR seccomp (2),
and the pages in
.I docs
in Entomb's source, which describe requests, results and the policy.
)roff";

// As text, whatever it starts with, and in the characters that a shell expects.
std::string roff(std::string_view text) {
  static const std::map<char, std::string_view> special{{'\\', "\\e"},  {'-', "\\-"},   {'\'', "\\(aq"},
                                                        {'`', "\\(ga"}, {'~', "\\(ti"}, {'^', "\\(ha"}};
  std::string escaped = "\\&";
  for (const char character : text) {
    const auto found = special.find(character);
    escaped += found != special.end() ? found->second : std::string_view(&character, 1);
  }
  return escaped;
}

std::string flag_entries(std::span<const Flag> flags) {
  std::string text;
  for (const Flag& flag : flags) {
    text += formatted(".TP\n\\fB{}\\fR{}\n{}\n", roff(join(split(flag.names, ','), ", ")),
                      flag.value != nullptr ? formatted(" \\fI{}\\fR", roff(flag.value)) : "", roff(flag.help));
  }
  return text;
}

// Long lists that several commands take have a section of their own.
bool is_shared(const FlagGroup& group) { return group.flags.size() > 10; }

std::string command_section(const Command& command) {
  std::string text =
      formatted(".SS \"entomb {} [FLAGS] {}\"\n{}.\n", command.name, roff(command.operand_name), roff(command.summary));
  std::vector<std::string> shared;
  std::string own;
  for (const FlagGroup& group : command.groups) {
    if (is_shared(group)) shared.emplace_back(group.title);
    if (!is_shared(group)) own += flag_entries(group.flags);
  }
  if (!shared.empty()) text += formatted("It also takes these SHARED FLAGS: {}.\n", join(shared, ", "));
  if (!command.refused.empty()) text += formatted("It refuses {}.\n", roff(join(command.refused, ", ")));
  text += own;
  // The examples are indented, and the notes after them are not.
  std::string notes;
  for (const std::string& line : split(command.examples, '\n')) {
    if (line.starts_with(' ')) {
      text += formatted(".IP $ 2\n\\fB{}\\fR\n", roff(trim(line)));
    } else {
      notes += roff(line) + "\n";
    }
  }
  if (!notes.empty()) text += ".PP\n" + notes;
  return text;
}

}  // namespace

std::string manual_page() {
  std::string text = std::string(opening) + ".SH COMMANDS\n";
  std::map<std::string_view, std::span<const Flag>> shared;
  for (const Command& command : commands()) {
    text += command_section(command);
    for (const FlagGroup& group : command.groups) {
      if (is_shared(group)) shared[group.title] = group.flags;
    }
  }
  text += ".SH SHARED FLAGS\n";
  for (const auto& [title, flags] : shared) text += formatted(".SS {}\n{}", title, flag_entries(flags));
  return text + closing;
}

}  // namespace entomb::cli
