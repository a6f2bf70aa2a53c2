#include "core/job/image_config.hpp"

#include <algorithm>

#include "core/base/digest.hpp"
#include "core/base/format.hpp"
#include "core/text/fields.hpp"
#include "core/text/text.hpp"

namespace entomb {

Result<ImageConfig> ImageConfig::parse(std::string text) {
  constexpr size_t longest_settings = size_t{64} << 10;
  if (text.size() > longest) return make_error(ErrorCode::system, "its configuration is too large");
  ENTOMB_LET(const json::value document, in_field("its configuration", ErrorCode::system, parse_json(text)));
  std::optional<Error> error;
  const Field root(document, error);
  ImageConfig config{.text = std::move(text)};
  if (root["os"]) config.platform = root["os"].text() + "/" + root["architecture"].text();
  root["rootfs"]["diff_ids"].read(config.layers);
  if (config.layers.size() > most_layers || !std::ranges::all_of(config.layers, is_digest))
    root["rootfs"]["diff_ids"].fail(formatted("must be at most {} digests of SHA-256", most_layers));

  const Field settings = root["config"];
  std::vector<std::string> variables;
  settings["Env"].read(variables);
  settings["WorkingDir"].read(config.cwd);
  settings["User"].read(config.user);
  for (const char* name : {"Entrypoint", "Cmd"}) {
    for (const Field& word : settings[name].items()) config.argv.push_back(word.text());
  }
  const std::string all = join(variables, " ") + join(config.argv, " ") + config.cwd + config.user;
  if (all.size() > longest_settings || all.find('\0') != std::string::npos)
    settings.fail(
        formatted("its Env, WorkingDir, User and command must be at most {} bytes of text", longest_settings));
  if (error) return make_error(ErrorCode::system, "its configuration is bad: {}", error->message);

  for (const std::string& variable : variables) {
    if (const size_t equals = variable.find('='); equals != std::string::npos && equals > 0)
      config.env[variable.substr(0, equals)] = variable.substr(equals + 1);
  }
  if (!config.cwd.empty() && !config.cwd.starts_with('/')) config.cwd.insert(0, "/");
  // Docker writes this for a container whose Entrypoint was cleared.
  if (!config.argv.empty() && config.argv[0].empty()) config.argv.erase(config.argv.begin());
  return config;
}

}  // namespace entomb
