#include "core/dockerfile/exclusions.hpp"

#include "core/base/files.hpp"
#include "core/dockerfile/syntax.hpp"
#include "core/text/text.hpp"

namespace entomb::dockerfile {
namespace {

// In Docker, a name that begins with ** matches at any depth, and a last ** matches only what lies beneath.
std::string as_glob(std::string_view pattern) {
  std::vector<std::string> names = path_parts(plain_path(pattern));
  for (std::string& name : names) {
    if (name.starts_with("**") && name != "**") name.replace(0, 1, "**/");
  }
  if (!names.empty() && names.back() == "**") names.back() = "*";
  return join(names, "/");
}

}  // namespace

std::string plain_path(std::string_view path) {
  std::vector<std::string> names;
  for (std::string& name : path_parts(path)) {
    if (name != "..") {
      names.push_back(std::move(name));
    } else if (!names.empty()) {
      names.pop_back();
    }
  }
  return join(names, "/");
}

Result<std::vector<std::string>> Exclusions::read(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return mistake("it has a NUL byte").with_fix("save it as UTF-8");
  std::vector<std::string> patterns;
  for (const std::string& line : split(without_bom(text), '\n')) {
    const std::string_view pattern = trim(line);
    if (pattern.find('\r') != std::string_view::npos)
      return mistake("a line ends in CR alone").with_fix("use LF or CRLF");
    if (line.starts_with('#') || pattern.empty()) continue;
    if (pattern == "!") return mistake("a ! has no pattern");
    if (!is_utf8(pattern)) return mistake("the pattern {} is not UTF-8", quote(pattern));
    patterns.emplace_back(pattern);
  }
  if (patterns.size() > most_patterns) return mistake("it has more than {} patterns", most_patterns);
  return patterns;
}

Exclusions::Exclusions(const std::vector<std::string>& patterns) {
  for (const std::string_view pattern : patterns) {
    const bool is_exception = pattern.starts_with('!');
    const std::string glob = as_glob(trim(pattern.substr(is_exception ? 1 : 0)));
    if (!glob.empty()) patterns_.push_back({Glob(glob), is_exception});
  }
}

Exclusions::Verdict Exclusions::judge(std::string_view path) const {
  if (patterns_.empty()) return Verdict::kept;
  const std::vector<std::string> names = path_parts(path);
  bool may_keep_deeper = false;
  for (auto pattern = patterns_.rbegin(); pattern != patterns_.rend(); ++pattern) {
    const Glob::Match match = pattern->glob.match(names);
    may_keep_deeper |= pattern->is_exception && match == Glob::Match::deeper;
    if (match != Glob::Match::yes) continue;
    if (pattern->is_exception) return Verdict::kept;
    return may_keep_deeper ? Verdict::searched : Verdict::left_out;
  }
  return Verdict::kept;
}

}  // namespace entomb::dockerfile
