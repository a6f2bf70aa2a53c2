#include "cli/arguments.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "cli/commands.hpp"
#include "cli/completions.hpp"
#include "cli/manual.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

std::string overview() {
  std::string text =
      "Entomb runs untrusted commands in disposable sandboxes.\n\nUsage: entomb COMMAND [FLAGS]\n\n"
      "Wherever a command takes an ID, the job's key or the start of its id will do.\n\n";
  for (const Command& command : commands()) text += formatted("  {:<15}{}\n", command.name, command.summary);
  return text +
         "\nExamples:\n"
         "  entomb run -- echo hi\n"
         "  entomb batch -j 8 jobs.jsonl\n\n"
         "entomb COMMAND --help lists a command's flags. For the manual: entomb --manual | man -l -\n";
}

std::string help_for(const Command& command) {
  std::string text =
      formatted("{}.\n\nUsage: entomb {} [FLAGS] {}\n", command.summary, command.name, command.operand_name);
  std::string_view title;
  for (const FlagGroup& group : command.groups) {
    if (std::exchange(title, group.title) != group.title) text += formatted("\n{}:\n", title);
    for (const Flag& flag : group.flags) {
      if (std::ranges::count(command.refused, flag.long_name()) > 0) continue;
      text += formatted("  {:<26} {}\n", formatted("{} {}", flag.names, flag.value != nullptr ? flag.value : ""),
                        flag.help);
    }
  }
  return formatted("{}\nExamples:\n{}\n", text, command.examples);
}

Result<const Command*> find_command(const std::string& name) {
  std::vector<std::string_view> names;
  for (const Command& command : commands()) {
    if (name == command.name) return &command;
    names.emplace_back(command.name);
  }
  return make_error(ErrorCode::usage, "unknown command {}; the nearest is '{}'. See entomb --help", quote(name),
                    nearest(name, names));
}

Error usage_of(const Command& command) {
  return make_error(ErrorCode::usage, "usage: entomb {} [FLAGS] {}", command.name, command.operand_name);
}

Result<> check_operands(const Command& command, const Arguments& arguments) {
  using enum Command::Operands;
  const size_t count = arguments.operands.size();
  const Command::Operands kind = command.operands;
  const size_t least = kind == one || kind == one_or_two || kind == some ? 1
                       : kind == two || kind == id_and_some              ? 2
                                                                         : 0;
  const bool takes_more = kind == one_or_two ? count == 2 : kind != none && kind != one && kind != two;
  if (count == least || (count > least && takes_more)) return success();
  return usage_of(command);
}

Result<> spell_out_interactive(Arguments& arguments) {
  if (!arguments.has("--interactive")) return success();
  if (arguments.last("--stdin").value_or("-") != "-")
    return make_error(ErrorCode::usage, "-i is --stdin -, so it takes no other --stdin");
  arguments.flags["--stdin"] = {"-"};
  return success();
}

// Setting an option up is slow, so the parser gets only those that one of the words could name.
bool could_be_named(const Flag& flag, const std::vector<std::string>& words) {
  return std::ranges::any_of(words, [&](const std::string& word) {
    const bool is_short = word.starts_with('-') && !word.starts_with("--");  // Those can be joined, as in -it.
    return word.starts_with(flag.long_name()) || (is_short && flag.names[1] != '-');
  });
}

void add_to_parser(const Flag& flag, CLI::App& app) {
  if (flag.value == nullptr) {
    app.add_flag(flag.names)->disable_flag_override()->take_all();
    return;
  }
  CLI::Option* const option = app.add_option(flag.names)->take_all();
  const auto spaces = std::ranges::count(std::string_view(flag.value), ' ');
  if (spaces > 0) option->type_size(static_cast<int>(spaces) + 1)->allow_extra_args(false);
}

Result<Arguments> parse_flags(const Command& command, std::vector<std::string> words) {
  const bool takes_argv =
      command.operands == Command::Operands::argv || command.operands == Command::Operands::id_and_argv;
  // What follows "--" is literal, so the parser never sees it.
  const auto dashes = std::find(words.begin(), words.end(), "--");
  std::vector<std::string> literal(dashes, words.end());
  words.erase(dashes, words.end());
  std::reverse(words.begin(), words.end());

  CLI::App app;
  app.allow_extras()->prefix_command(takes_argv);
  std::vector<std::string_view> known{"--help"};
  for (const FlagGroup& group : command.groups) {
    for (const Flag& flag : group.flags) {
      known.push_back(flag.long_name());
      if (could_be_named(flag, words)) add_to_parser(flag, app);
    }
  }
  Arguments arguments{.command = command.name};
  try {
    app.parse(words);
  } catch (const CLI::CallForHelp&) {
    return Arguments{.help = help_for(command)};
  } catch (const CLI::Error& error) {
    return make_error(ErrorCode::usage, "{}", printable(error.what()));
  }
  for (const CLI::Option* option : app.get_options()) {
    if (!option->empty()) arguments.flags[option->get_name()] = option->results();
  }
  ENTOMB_TRY(spell_out_interactive(arguments));

  arguments.operands = app.remaining();
  for (const std::string& word : arguments.operands) {
    if (word.size() > 1 && word[0] == '-' && word[1] != ':') {
      return make_error(ErrorCode::usage, "unknown flag {}; the nearest is {}", quote(word.substr(0, word.find('='))),
                        nearest(word, known));
    }
    if (takes_argv) break;
  }
  if (takes_argv && !arguments.operands.empty() && !literal.empty()) {
    return make_error(ErrorCode::usage,
                      "{} stands before '--' but belongs to no flag; a flag takes one value, so repeat it for more",
                      quote(arguments.operands[0]));
  }
  if (!literal.empty()) arguments.operands.insert(arguments.operands.end(), literal.begin() + 1, literal.end());
  ENTOMB_TRY(check_operands(command, arguments));
  return arguments;
}

// The id is the first word that is no flag and no flag's value. Flags may stand on either side of it.
Result<Arguments> parse_with_id(const Command& command, std::vector<std::string> words) {
  const auto dashes = std::ranges::find(words, "--");
  ENTOMB_LET(Arguments before_argv, parse_flags(command, {words.begin(), dashes}));
  if (!before_argv.help.empty()) return before_argv;
  if (before_argv.operands.empty() || before_argv.operands[0].empty()) return usage_of(command);
  words.erase(dashes - std::ssize(before_argv.operands));
  ENTOMB_LET(Arguments arguments, parse_flags(command, std::move(words)));
  arguments.sandbox = before_argv.operands[0];
  return arguments;
}

}  // namespace

Result<Arguments> parse_arguments(std::vector<std::string> words) {
  if (words.empty())
    return make_error(ErrorCode::usage, "no command given. Try: entomb run -- echo hi, or entomb --help");
  std::string first = words[0];
  words.erase(words.begin());
  if (first == "image" || first == "cache" || first == "policy") {
    if (words.empty() || words[0] == "--help" || words[0] == "-h") return Arguments{.help = overview()};
    if (words[0].starts_with('-'))
      return make_error(ErrorCode::usage, "flags go after the whole command, as in: entomb {} COMMAND [FLAGS]", first);
    first += " " + words[0];
    words.erase(words.begin());
  }
  if (first == "--complete") return Arguments{.help = complete(std::move(words))};
  if (first == "--version") return Arguments{.help = "entomb " ENTOMB_VERSION "\n"};
  if (first == "--manual") return Arguments{.help = manual_page()};
  if (first == "help" && !words.empty()) {
    words.emplace_back("--help");
    return parse_arguments(std::move(words));
  }
  if (first == "--help" || first == "-h" || first == "help") return Arguments{.help = overview()};
  ENTOMB_LET(const Command* command, find_command(first));
  if (command->operands == Command::Operands::id_and_argv) return parse_with_id(*command, std::move(words));
  return parse_flags(*command, std::move(words));
}

}  // namespace entomb::cli
