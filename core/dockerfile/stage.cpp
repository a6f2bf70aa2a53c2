#include "core/dockerfile/stage.hpp"

#include <algorithm>

#include "core/dockerfile/exclusions.hpp"
#include "core/job/image_config.hpp"

namespace entomb::dockerfile {

Result<Stage> Stage::of_image(std::string_view config) {
  ENTOMB_LET(json::value document, parse_json(config));
  Stage stage;
  if (document.is_object()) stage.document = std::move(document.get_object());
  if (const json::object* settings = stage.document["config"].if_object()) stage.settings = *settings;
  // These describe the base alone.
  for (const char* name : {"config", "container", "container_config", "created", "docker_version", "history", "rootfs"})
    stage.document.erase(name);
  stage.document["os"] = "linux";
  stage.document["architecture"] = host_architecture;
  if (!stage.variables().contains("PATH")) stage.set_variable("PATH", std::string(search_path_with_sbin));
  return stage;
}

std::string Stage::config() const {
  json::object whole = document;
  whole["config"] = settings;
  return json_text(whole);
}

Variables Stage::variables() const {
  Variables all = arguments;
  for (const std::string& pair : list_of("Env")) {
    if (const size_t equals = pair.find('='); equals != std::string::npos && equals > 0)
      all[pair.substr(0, equals)] = pair.substr(equals + 1);
  }
  return all;
}

// It keeps its place in the list. Of several with one name the last counts.
void Stage::set_variable(const std::string& name, const std::string& value) {
  json::value& member = settings["Env"];
  json::array& pairs = member.is_array() ? member.get_array() : member.emplace_array();
  const std::string start = name + "=";
  const auto found = std::find_if(pairs.rbegin(), pairs.rend(), [&](const json::value& pair) {
    return pair.is_string() && pair.get_string().starts_with(start);
  });
  (found != pairs.rend() ? *found : pairs.emplace_back(nullptr)) = start + value;
}

std::string Stage::text_of(std::string_view name) const {
  const json::value* const member = settings.if_contains(name);
  return member != nullptr && member->is_string() ? std::string(member->get_string()) : "";
}

std::vector<std::string> Stage::list_of(std::string_view name) const {
  std::vector<std::string> texts;
  const json::value* const member = settings.if_contains(name);
  if (member == nullptr || !member->is_array()) return texts;
  for (const json::value& item : member->get_array()) {
    if (item.is_string()) texts.emplace_back(item.get_string());
  }
  return texts;
}

std::vector<std::string> Stage::shell() const {
  const std::vector<std::string> own = list_of("Shell");
  return own.empty() ? std::vector<std::string>{"/bin/sh", "-c"} : own;
}

std::string Stage::absolute(std::string_view path) const {
  return "/" + plain_path(path.starts_with('/') ? std::string(path) : formatted("{}/{}", text_of("WorkingDir"), path));
}

std::string with_heredocs(const Instruction& instruction) {
  std::string text = instruction.rest;
  for (const Heredoc& heredoc : instruction.heredocs) text += formatted("\n{}{}", heredoc.content, heredoc.name);
  return text;
}

}  // namespace entomb::dockerfile
