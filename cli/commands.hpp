#pragma once

#include <span>
#include <vector>

#include "cli/arguments.hpp"

namespace entomb::cli {

struct Flag {
  [[nodiscard]] std::string_view long_name() const {
    const std::string_view all = names;
    return all.substr(all.rfind("--"));
  }

  const char* names;  // The long one last: "-j,--jobs".
  const char* value;  // What it takes, a word for each value, or null for a switch.
  const char* help;
};

struct FlagGroup {
  const char* title;
  std::span<const Flag> flags;
};

struct Command {
  enum class Operands { none, one, one_or_two, two, some, id_and_some, argv, id_and_argv };

  const char* name;
  const char* summary;
  Operands operands;
  const char* operand_name;
  std::vector<FlagGroup> groups;
  const char* examples;
  // Returns the exit status. An error is printed, and exits with 125.
  Result<int> (*run)(const Arguments&);
  // Flags of its groups that it knows only to say why it refuses them.
  std::vector<std::string> refused;
};

const std::vector<Command>& commands();

Result<int> run_command(const Arguments& arguments);
Result<int> batch_command(const Arguments& arguments);
Result<int> doctor_command(const Arguments& arguments);
Result<int> measure_command(const Arguments& arguments);
Result<int> serve_command(const Arguments& arguments);
Result<int> submit_command(const Arguments& arguments);
Result<int> open_command(const Arguments& arguments);
Result<int> put_command(const Arguments& arguments);
Result<int> get_command(const Arguments& arguments);
Result<int> snapshot_command(const Arguments& arguments);
Result<int> fork_command(const Arguments& arguments);
Result<int> network_command(const Arguments& arguments);
Result<int> forward_command(const Arguments& arguments);
Result<int> close_command(const Arguments& arguments);
Result<int> exec_command(const Arguments& arguments);
Result<int> ps_command(const Arguments& arguments);
Result<int> top_command(const Arguments& arguments);
Result<int> show_command(const Arguments& arguments);
Result<int> wait_command(const Arguments& arguments);
Result<int> logs_command(const Arguments& arguments);
Result<int> cancel_command(const Arguments& arguments);
Result<int> stats_command(const Arguments& arguments);
Result<int> audit_command(const Arguments& arguments);
Result<int> policy_check_command(const Arguments& arguments);
Result<int> schema_command(const Arguments& arguments);
Result<int> completions_command(const Arguments& arguments);
Result<int> adopt_command(const Arguments& arguments);
Result<int> discard_command(const Arguments& arguments);
Result<int> artifacts_command(const Arguments& arguments);
Result<int> build_command(const Arguments& arguments);
Result<int> pull_command(const Arguments& arguments);
Result<int> inspect_command(const Arguments& arguments);
Result<int> export_command(const Arguments& arguments);
Result<int> prune_command(const Arguments& arguments);
// These two are for images and for caches.
Result<int> ls_command(const Arguments& arguments);
Result<int> rm_command(const Arguments& arguments);

}  // namespace entomb::cli
