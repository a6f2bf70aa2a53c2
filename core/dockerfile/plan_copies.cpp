// COPY and ADD.

#include <charconv>

#include "core/base/digest.hpp"
#include "core/dockerfile/actions.hpp"
#include "core/dockerfile/exclusions.hpp"
#include "core/layers/layer_stack.hpp"
#include "core/text/text.hpp"

namespace entomb::dockerfile {
namespace {

bool is_url(std::string_view source) { return source.starts_with("http://") || source.starts_with("https://"); }

bool is_repository(std::string_view source) {
  if (source.starts_with("git@") || source.starts_with("git://") || source.starts_with("ssh://")) return true;
  return is_url(source) && source.substr(0, source.find_first_of("#?")).ends_with(".git");
}

// The last name in its path, if it has one.
std::string file_name_in(std::string_view url) {
  url = url.substr(0, url.find_first_of("#?")).substr(url.find("//") + 2);
  const size_t path = url.find('/');
  return path == std::string_view::npos ? "" : split_last_name(plain_path(percent_decoded(url.substr(path)))).second;
}

Result<Copy> read_copy_flags(const Scope& scope) {
  Copy copy;
  ENTOMB_LET(copy.owner, scope.flag("chown"));
  if (!check_user(copy.owner)) return mistake("--chown takes USER or USER:GROUP");
  ENTOMB_LET(copy.checksum, scope.flag("checksum"));
  if (!copy.checksum.empty() && !is_digest(copy.checksum))
    return mistake("--checksum takes sha256: and 64 lower-case hex digits");
  ENTOMB_LET(const std::string mode, scope.flag("chmod"));
  if (!mode.empty()) {
    ENTOMB_LET(copy.mode, parse_mode(mode));
  }
  for (const auto& [name, value] : scope.instruction.flags) {
    if (name != "exclude") continue;
    ENTOMB_LET(copy.exclude.emplace_back(), scope.expander.word(value));
  }
  if (scope.instruction.flag("from") != nullptr) {
    ENTOMB_LET(const std::string from, scope.flag("from"));
    ENTOMB_LET(copy.from, scope.tree_of(from));
  }
  return copy;
}

Result<std::string> destination_of(const Scope& scope) {
  ENTOMB_LET(const std::string written, scope.expander.word(scope.instruction.words.back()));
  const std::string path = scope.stage.absolute(written);
  const std::string last = split_last_name(written).second;
  return path != "/" && (last.empty() || last == "." || last == "..") ? path + "/" : path;
}

Result<Copy> plan_download(Copy copy, const std::string& url, const std::string* unpack) {
  ENTOMB_LET(copy.unpacks, parse_switch(unpack != nullptr ? *unpack : "false"));
  const std::string name = file_name_in(url);
  if (!is_utf8(name) || (name.empty() && copy.to.ends_with('/')))
    return mistake("its URL has no file name").with_fix("name the file in the destination");
  copy.url = url;
  copy.sources = {name.empty() ? "download" : name};
  copy.is_exact = true;
  if (!copy.unpacks) copy.mode = copy.mode.value_or(0600);
  return copy;
}

Result<> add_heredocs(const Scope& scope, Copy& copy) {
  for (const auto& [name, content, is_expanded] : scope.instruction.heredocs) {
    if (name != plain_path(name) || name.find('/') != std::string::npos)
      return mistake("{} is no file's name", quote(name));
    ENTOMB_LET(std::string text, is_expanded ? scope.expander.heredoc(content) : content);
    copy.texts.push_back({name, std::move(text)});
  }
  return success();
}

}  // namespace

Result<uint32_t> parse_mode(std::string_view octal) {
  uint32_t mode = 0;
  const auto [end, error] = std::from_chars(octal.begin(), octal.end(), mode, 8);
  if (error == std::errc() && end == octal.end() && mode <= 07777) return mode;
  return mistake("Entomb takes only a mode in octal, such as 755, and not {}", quote(octal));
}

Result<bool> parse_switch(std::string_view text) {
  const std::string word = in_lower_case(text);
  if (word == "true" || word == "1" || word == "false" || word == "0") return word == "true" || word == "1";
  return mistake("{} is neither true nor false", quote(text));
}

Result<std::vector<Copy>> plan_copies(const Scope& scope) {
  const Instruction& instruction = scope.instruction;
  const std::vector<std::string>& words = instruction.words;
  if (words.empty() || words.size() + instruction.heredocs.size() < 2)
    return mistake("{} needs a source and a destination", instruction.keyword);
  const bool is_add = instruction.keyword == "ADD";
  const std::string* const unpack = instruction.flag("unpack");
  ENTOMB_LET(Copy blank, read_copy_flags(scope));
  ENTOMB_LET(blank.to, destination_of(scope));
  Copy local = blank;
  ENTOMB_LET(local.unpacks, is_add ? parse_switch(unpack != nullptr ? *unpack : "true") : false);
  ENTOMB_TRY(add_heredocs(scope, local));

  std::vector<Copy> copies;
  for (const std::string& word : std::span(words).first(words.size() - 1)) {
    ENTOMB_LET(const std::string source, scope.expander.word(word));
    if (is_add && is_repository(source))
      return mistake("Entomb does not support ADD of a git repository").with_fix("use RUN git clone");
    if (is_url(source) && !is_add) return mistake("COPY takes no URL").with_fix("use ADD");
    if (is_url(source)) {
      ENTOMB_TRY(scope.expander.allowance.spend(instruction.text.size() + blank.to.size()));
      ENTOMB_LET(copies.emplace_back(), plan_download(blank, source, unpack));
    } else {
      local.sources.push_back(plain_path(source));
    }
  }
  const bool has_local = !local.sources.empty() || !local.texts.empty();
  if (!blank.checksum.empty() && (has_local || copies.size() > 1)) return mistake("--checksum is for a single URL");
  if (copies.size() + (has_local ? 1 : 0) > 1 && !blank.to.ends_with('/'))
    return mistake("with several sources, the destination must end with /");
  if (has_local) copies.push_back(std::move(local));
  return copies;
}

}  // namespace entomb::dockerfile
