#include "core/dockerfile/syntax.hpp"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <set>

#include "core/base/accounts.hpp"
#include "core/text/json.hpp"
#include "core/text/text.hpp"

namespace entomb::dockerfile {
namespace {

constexpr std::string_view blanks = " \t\v\f\r";
constexpr size_t most_words = 4096;
constexpr size_t most_heredocs = 64;
constexpr size_t most_shifts = 64;

struct Keyword {
  std::string_view name;
  std::string_view flags;  // Each has a space on both sides.
  bool takes_list = false;
};

constexpr Keyword keywords[] = {
    {"ADD", " checksum chmod chown exclude link unpack ", true},
    {"ARG", ""},
    {"CMD", "", true},
    {"COPY", " chmod chown exclude from link ", true},
    {"ENTRYPOINT", "", true},
    {"ENV", ""},
    {"EXPOSE", ""},
    {"FROM", " platform "},
    {"HEALTHCHECK", " interval retries start-interval start-period timeout "},
    {"LABEL", ""},
    {"MAINTAINER", ""},
    {"ONBUILD", ""},
    {"RUN", " mount network security ", true},
    {"SHELL", "", true},
    {"STOPSIGNAL", ""},
    {"USER", ""},
    {"VOLUME", "", true},
    {"WORKDIR", ""},
};

bool is_blank(char letter) { return blanks.find(letter) != std::string_view::npos; }

std::string_view without_leading(std::string_view text, std::string_view letters) {
  return text.substr(std::min(text.find_first_not_of(letters), text.size()));
}

// Takes one word from the start of the text, and the blanks after it.
std::string take_word(std::string_view& text, char escape) {
  size_t end = 0;
  for (char open_quote = 0; end < text.size() && (open_quote != 0 || !is_blank(text[end])); ++end) {
    const char letter = text[end];
    if (letter == escape && open_quote != '\'') {
      ++end;
    } else if (letter == open_quote) {
      open_quote = 0;
    } else if (open_quote == 0 && (letter == '"' || letter == '\'')) {
      open_quote = letter;
    }
  }
  std::string word(text.substr(0, end));
  text = without_leading(text.substr(word.size()), blanks);
  return word;
}

std::string without_quotes(std::string word) {
  std::erase_if(word, [](char letter) { return letter == '"' || letter == '\'' || letter == '\\'; });
  return word;
}

Result<const Keyword*> find_keyword(const std::string& name) {
  const Keyword* const found = std::ranges::find(keywords, name, &Keyword::name);
  if (found != std::end(keywords)) return found;
  std::vector<std::string_view> names;
  std::ranges::transform(keywords, std::back_inserter(names), &Keyword::name);
  return mistake("unknown instruction {}; the nearest is {}", quote(name), nearest(name.substr(0, 32), names));
}

Result<> read_flags(const Keyword& keyword, std::string_view& rest, Instruction& instruction) {
  while (rest.starts_with("--")) {
    const std::string word = take_word(rest, '\\');
    if (word == "--") break;
    const size_t equals = word.find('=');
    const std::string name = in_lower_case(word.substr(2, equals - 2));
    if (name.find(' ') != std::string::npos || keyword.flags.find(" " + name + " ") == std::string_view::npos)
      return mistake("Entomb does not support the flag {} of {}", quote("--" + name), keyword.name);
    if (name != "mount" && name != "exclude" && instruction.flag(name) != nullptr)
      return mistake("--{} is given twice", name);
    if (equals == std::string::npos && name != "link" && name != "unpack")
      return mistake("--{0} needs a value, as in --{0}=VALUE", name);
    if (instruction.flags.size() == most_words) return mistake("it has more than {} flags", most_words);
    instruction.flags.emplace_back(name, equals == std::string::npos ? "true" : word.substr(equals + 1));
  }
  return success();
}

// What is no JSON is the shell's form.
Result<> read_list(Instruction& instruction) {
  const auto document = instruction.rest.starts_with('[') ? parse_json(instruction.rest) : json::value();
  if (!document || !document.value().is_array()) return success();
  instruction.is_list = true;
  for (const json::value& item : document.value().get_array()) {
    if (!item.is_string() || item.get_string().find('\0') != json::string::npos)
      return mistake("a list may hold only strings, without NUL");
    instruction.words.emplace_back(item.get_string());
  }
  return success();
}

class Reader {
 public:
  explicit Reader(std::string_view text) : ahead_(text) {}

  Result<Dockerfile> read() {
    ENTOMB_TRY(read_directives());
    while (!ahead_.empty()) {
      const std::string_view first = without_leading(take_line(), blanks);
      if (first.empty() || first.starts_with('#')) continue;
      const size_t line = line_;
      ENTOMB_TRY(at_line(line, read_instruction(first)));
    }
    return std::move(file_);
  }

 private:
  std::string_view take_line() {
    std::string_view line = take_until(ahead_, '\n');
    ++line_;
    while (line.ends_with('\r')) line.remove_suffix(1);
    return line;
  }

  // They end at the first line that is no known directive.
  Result<> read_directives() {
    for (std::set<std::string> seen;; take_line()) {
      const std::string_view line = trim(ahead_.substr(0, ahead_.find('\n')));
      const size_t equals = line.find('=');
      if (!line.starts_with('#') || equals == std::string_view::npos) return success();
      const std::string name = in_lower_case(trim(line.substr(1, equals - 1)));
      if (name != "escape" && name != "syntax" && name != "check") return success();
      if (!seen.insert(name).second) return at_line<void>(line_ + 1, mistake("the directive {} is given twice", name));
      ENTOMB_TRY(at_line(line_ + 1, take_directive(name, trim(line.substr(equals + 1)))));
    }
  }

  Result<> take_directive(std::string_view name, std::string_view value) {
    if (name == "syntax" && value.find("docker/dockerfile") == std::string_view::npos)
      return mistake("Entomb reads only Docker's own syntax, and not {}", quote(value));
    if (name != "escape") return success();
    if (value != "\\" && value != "`") return mistake("the escape must be \\ or `");
    file_.escape = value[0];
    return success();
  }

  // Returns whether the line went on.
  bool add_line(std::string_view line, std::string& text) const {
    const std::string_view bare = line.substr(0, line.find_last_not_of(" \t") + 1);
    const bool goes_on = bare.ends_with(file_.escape) && !bare.ends_with(std::string(2, file_.escape));
    text += goes_on ? bare.substr(0, bare.size() - 1) : line;
    return goes_on;
  }

  std::string join_lines(std::string_view first) {
    std::string text;
    for (bool goes_on = add_line(first, text); goes_on && !ahead_.empty();) {
      const std::string_view line = take_line();
      const std::string_view start = without_leading(line, blanks);
      if (!start.empty() && !start.starts_with('#')) goes_on = add_line(line, text);
    }
    return std::string(trim(text));
  }

  Result<> read_instruction(std::string_view first) {
    if (file_.instructions.size() == most_instructions)
      return mistake("a Dockerfile may have at most {} instructions", most_instructions);
    Instruction instruction{.line = line_};
    instruction.text = join_lines(first);
    if (instruction.text.empty()) return success();
    if (!is_utf8(instruction.text)) return mistake("it is not UTF-8");
    const std::string_view text = instruction.text;
    instruction.keyword = boost::to_upper_copy(std::string(text.substr(0, text.find_first_of(blanks))));
    ENTOMB_LET(const Keyword* keyword, find_keyword(instruction.keyword));
    std::string_view rest = without_leading(text.substr(instruction.keyword.size()), blanks);
    ENTOMB_TRY(read_flags(*keyword, rest, instruction));
    if (rest.empty() && keyword->name != "CMD" && keyword->name != "ENTRYPOINT")
      return mistake("{} needs an argument", keyword->name);
    instruction.rest = rest;
    if (keyword->takes_list) ENTOMB_TRY(read_list(instruction));
    if (!instruction.is_list) instruction.words = split_words(rest, file_.escape);
    if (!instruction.is_list && takes_heredocs(instruction)) ENTOMB_TRY(read_heredocs(instruction));
    if (keyword->name != "RUN" && instruction.words.size() > most_words)
      return mistake("it has more than {} words", most_words);
    file_.instructions.push_back(std::move(instruction));
    return success();
  }

  static bool takes_heredocs(const Instruction& instruction) {
    const std::string name =
        in_lower_case(instruction.keyword == "ONBUILD" ? instruction.words[0] : instruction.keyword);
    return name == "run" || name == "copy" || name == "add";
  }

  Result<> read_heredocs(Instruction& instruction) {
    const std::vector<std::string> words = std::exchange(instruction.words, {});
    for (std::span ahead(words); !ahead.empty();) {
      ENTOMB_LET(const size_t taken, read_heredoc(ahead, instruction.heredocs));
      if (taken == 0) instruction.words.push_back(ahead.front());
      ahead = ahead.subspan(std::max<size_t>(taken, 1));
    }
    return success();
  }

  // Returns how many of the first words are a heredoc's marker, which is [FD]<<[-]NAME. With a space before its name
  // it may be a shift, as in $((1 << 2)), if no line ends it.
  Result<size_t> read_heredoc(std::span<const std::string> words, std::vector<Heredoc>& heredocs) {
    std::string_view name = without_leading(words[0], "0123456789");
    if (!name.starts_with("<<") || name.find('<', 2) != std::string_view::npos) return size_t{0};
    const bool strips_tabs = name.starts_with("<<-");
    name.remove_prefix(strips_tabs ? 3 : 2);
    const bool is_apart = name.empty() && words.size() > 1;
    if (is_apart) name = words[1];
    std::optional<Heredoc> heredoc = take_heredoc(name, strips_tabs);
    if (!heredoc && (!is_apart || ++shifts_ > most_shifts)) return mistake("no line ends the heredoc {}", quote(name));
    if (!heredoc) return size_t{0};
    if (!is_utf8(heredoc->content)) return mistake("its heredoc is not UTF-8");
    if (heredocs.size() == most_heredocs) return mistake("it has more than {} heredocs", most_heredocs);
    heredocs.push_back(std::move(*heredoc));
    return size_t{is_apart ? 2U : 1U};
  }

  // If no line ends it, nothing is taken.
  std::optional<Heredoc> take_heredoc(std::string_view marker, bool strips_tabs) {
    Heredoc heredoc{without_quotes(std::string(marker))};
    heredoc.is_expanded = heredoc.name == marker;
    const std::pair before(ahead_, line_);
    while (!ahead_.empty() && !heredoc.name.empty()) {
      const std::string_view line = without_leading(take_line(), strips_tabs ? "\t" : "");
      if (line == heredoc.name) return heredoc;
      heredoc.content.append(line).push_back('\n');
    }
    std::tie(ahead_, line_) = before;
    return std::nullopt;
  }

  std::string_view ahead_;
  size_t line_ = 0;    // The last one that was taken.
  size_t shifts_ = 0;  // Each has had the rest of the file searched.
  Dockerfile file_;
};

}  // namespace

const std::string* Instruction::flag(std::string_view name) const {
  const auto found = std::ranges::find(flags, name, [](const auto& flag) { return std::string_view(flag.first); });
  return found != flags.end() ? &found->second : nullptr;
}

std::string Instruction::summary() const {
  constexpr size_t longest = 160;
  std::string line;
  for (const char letter : text) {
    if (!is_blank(letter) || !line.ends_with(' ')) line.push_back(is_blank(letter) ? ' ' : letter);
    if (line.size() > longest && unfinished_character(line) == 0) return printable(line) + "...";
  }
  return printable(line);
}

std::vector<std::string> split_words(std::string_view text, char escape) {
  std::vector<std::string> words;
  for (text = without_leading(text, blanks); !text.empty();) words.push_back(take_word(text, escape));
  return words;
}

std::string in_lower_case(std::string_view text) { return boost::to_lower_copy(std::string(text)); }

Result<Dockerfile> parse(std::string_view text) {
  if (text.size() > longest_file) return mistake("a Dockerfile may have at most {} bytes", longest_file);
  if (const size_t nul = text.find('\0'); nul != std::string_view::npos) {
    const auto line = static_cast<size_t>(std::ranges::count(text.substr(0, nul), '\n')) + 1;
    return at_line<Dockerfile>(line, mistake("it has a NUL byte").with_fix("save the Dockerfile as UTF-8"));
  }
  if (text.find('\n') == std::string_view::npos && trim(text).find('\r') != std::string_view::npos)
    return mistake("the Dockerfile's lines end in CR alone").with_fix("use LF or CRLF");
  return Reader(without_bom(text)).read();
}

}  // namespace entomb::dockerfile
