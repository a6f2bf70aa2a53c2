#include "cli/completions.hpp"

#include <algorithm>
#include <set>

#include "cli/commands.hpp"
#include "cli/table.hpp"
#include "core/base/format.hpp"
#include "core/job/request_schema.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

// Each script asks the program itself, and so cannot fall behind it.
constexpr std::pair<std::string_view, std::string_view> scripts[] = {{"bash", R"sh(_entomb() {
  mapfile -t COMPREPLY < <("$1" --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _entomb entomb
)sh"},
                                                                     {"zsh", R"sh(#compdef entomb
_entomb() {
  local -a found=(${(f)"$($words[1] --complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _entomb ]]; then _entomb "$@"; else compdef _entomb entomb; fi
)sh"},
                                                                     {"fish", R"sh(function __entomb_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    $words[1] --complete $words[2..] "$current" 2>/dev/null
end
complete -c entomb -n '__entomb_complete | string length -q' -f -a '(__entomb_complete)'
)sh"}};

void add_flags(const Command& command, std::set<std::string>& candidates) {
  candidates.emplace("--help");
  for (const FlagGroup& group : command.groups) {
    for (const Flag& flag : group.flags) {
      if (std::ranges::count(command.refused, flag.long_name()) == 0) candidates.emplace(flag.long_name());
    }
  }
}

}  // namespace

std::string complete(std::vector<std::string> words) {
  if (words.empty()) words.emplace_back();
  const std::string begun = words.back();
  words.pop_back();
  if (std::ranges::count(words, "--") > 0) return "";
  std::set<std::string> candidates;
  if (words.empty() && begun.starts_with('-')) candidates = {"--help", "--manual", "--version"};
  if (words == std::vector<std::string>{"completions"}) {
    for (const auto& [shell, script] : scripts) candidates.emplace(shell);
  }
  if (words == std::vector<std::string>{"schema"}) candidates = {"request", "result"};
  if (words == std::vector<std::string>{"schema", "request"}) {
    for (const std::string_view kind : request_kind_names) candidates.emplace(kind);
  }
  for (const Command& command : commands()) {
    const std::vector<std::string> name = split(command.name, ' ');
    const auto [next_of_name, next_typed] = std::ranges::mismatch(name, words);
    if (next_of_name != name.end() && next_typed == words.end()) candidates.insert(*next_of_name);
    if (next_of_name == name.end() && begun.starts_with('-')) add_flags(command, candidates);
  }
  std::string lines;
  for (const std::string& candidate : candidates) {
    if (candidate.starts_with(begun)) lines += candidate + "\n";
  }
  return lines;
}

Result<int> completions_command(const Arguments& arguments) {
  for (const auto& [shell, script] : scripts) {
    if (shell != arguments.operands[0]) continue;
    ENTOMB_TRY(print(script));
    return 0;
  }
  return make_error(ErrorCode::usage, "there are completions for bash, zsh and fish, but not for {}",
                    quote(arguments.operands[0]));
}

}  // namespace entomb::cli
