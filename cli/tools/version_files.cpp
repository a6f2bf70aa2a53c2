#include "cli/tools/version_files.hpp"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>

#include "cli/environment.hpp"
#include "cli/project.hpp"
#include "cli/tools/own_places.hpp"
#include "core/base/format.hpp"
#include "core/policy/toml_document.hpp"
#include "core/text/fields.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

namespace fs = std::filesystem;

// The nearest comes first.
std::vector<fs::path> current_folder_and_above() {
  std::vector<fs::path> folders{real_path(".")};
  while (folders.back().has_relative_path()) folders.push_back(folders.back().parent_path());
  return folders;
}

// Managers follow a link here, and so must this, to agree with them.
std::string read_version_file(const fs::path& file) { return read_plain_file(real_path(file)); }

// The words of each line that has any, without comments.
std::vector<std::vector<std::string>> words_by_line(std::string text) {
  std::ranges::replace_if(text, [](char c) { return c == '\t' || c == '\r'; }, ' ');
  std::vector<std::vector<std::string>> lines;
  for (const std::string& line : split(without_bom(text), '\n')) {
    if (auto words = split(line.substr(0, line.find('#')), ' '); !words.empty()) lines.push_back(std::move(words));
  }
  return lines;
}

// The error does not repeat the word, which a link could have taken from a secret.
Result<> check_is_a_name(std::string_view word, const fs::path& file) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '_' || c == '+' || c == '-';
  };
  if (!word.empty() && word.size() <= 128 && std::isalnum(word[0] & 0xff) != 0 && std::ranges::all_of(word, is_plain))
    return success();
  return make_error(ErrorCode::usage, "{} has something other than the name of a version", quote(file.native()))
      .with_fix("give the real program's path");
}

// pyenv-virtualenv's versions look like 3.12.1/envs/web.
Result<> check_is_made_of_names(const std::string& version, const fs::path& file) {
  if (version.starts_with('/')) return check_is_a_name(version, file);
  for (const std::string& name : split(version, '/')) ENTOMB_TRY(check_is_a_name(name, file));
  return success();
}

// Empty if it is not there.
std::string text_in_toml(const std::string& text, std::string_view table, std::string_view key) {
  const auto document = parse_toml(text);
  std::optional<Error> ignored;
  return document ? Field(document.value().value, ignored)[table][key].text() : "";
}

}  // namespace

Result<Variables> versions_from(const char* file_name, const char* variable_name) {
  if (variable(variable_name)) return Variables();
  for (const fs::path& folder : current_folder_and_above()) {
    const fs::path file = folder / file_name;
    if (std::error_code error; !fs::is_regular_file(file, error)) continue;
    std::vector<std::string> versions;
    for (const auto& words : words_by_line(read_version_file(file))) {
      ENTOMB_TRY(check_is_made_of_names(words[0], file));
      versions.push_back(words[0]);
    }
    return Variables{{variable_name, join(versions, ":")}};
  }
  return Variables();
}

Result<Variables> asdf_versions() {
  Variables variables;
  for (const fs::path& folder : current_folder_and_above()) {
    const fs::path file = folder / ".tool-versions";
    for (const auto& words : words_by_line(read_version_file(file))) {
      for (const std::string& word : words) ENTOMB_TRY(check_is_a_name(word, file));
      const std::string name = "ASDF_" + boost::replace_all_copy(boost::to_upper_copy(words[0]), "-", "_") + "_VERSION";
      if (!variable(name.c_str())) variables.emplace(name, join(std::span(words).subspan(1), " "));
    }
  }
  return variables;
}

Result<Variables> rustup_versions() {
  constexpr const char* name = "RUSTUP_TOOLCHAIN";
  if (variable(name)) return Variables();
  const std::string settings = read_version_file(users_folder("RUSTUP_HOME", ".rustup") / "settings.toml");
  for (const fs::path& folder : current_folder_and_above()) {
    if (const std::string own = text_in_toml(settings, "overrides", folder.native()); !own.empty())
      return Variables{{name, own}};
    for (const fs::path& file : {folder / "rust-toolchain", folder / "rust-toolchain.toml"}) {
      const std::string text = read_version_file(file);
      if (trim(text).empty()) continue;
      // The older form is a name alone.
      const bool is_toml = text.find('=') != std::string::npos;
      const std::string channel = is_toml ? text_in_toml(text, "toolchain", "channel") : std::string(trim(text));
      // One that only lists components leaves the default in force.
      if (channel.empty() && text_in_toml(text, "toolchain", "path").empty()) return Variables();
      ENTOMB_TRY(check_is_a_name(channel, file));
      return Variables{{name, channel}};
    }
  }
  return Variables();
}

}  // namespace entomb::cli
