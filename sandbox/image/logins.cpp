#include "sandbox/image/logins.hpp"

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/fields.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

std::string variable_or(const char* name, const std::string& otherwise) {
  const char* const value = ::secure_getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

// In the order of containers-auth.json(5).
std::array<std::string, 3> login_files() {
  const std::string home = variable_or("HOME", "/nonexistent");
  const std::string runtime = variable_or("XDG_RUNTIME_DIR", "");
  const std::string of_session =
      runtime.empty() ? formatted("/run/containers/{}/auth.json", ::geteuid()) : runtime + "/containers/auth.json";
  return {variable_or("REGISTRY_AUTH_FILE", of_session),
          variable_or("XDG_CONFIG_HOME", home + "/.config") + "/containers/auth.json",
          variable_or("DOCKER_CONFIG", home + "/.docker") + "/config.json"};
}

// A key is a host and perhaps the start of a repository. Docker may write a URL, whose path means nothing.
std::string place_in(std::string key) {
  if (const size_t scheme = key.find("://"); scheme != std::string::npos)
    key = key.substr(scheme + 3, key.find('/', scheme + 3) - scheme - 3);
  return key == formatted("index.{}", usual_registry) ? std::string(usual_registry) : key;
}

Result<Credential> login_in(const std::string& text, const std::string& repository) {
  if (trim(text).empty()) return Credential();
  // The parser's own message could repeat a secret.
  const Result<json::value> document = parse_json(text);
  if (!document) return make_error(ErrorCode::system, "is no valid JSON");
  std::optional<Error> unused;
  std::string best_place;
  std::string login;
  for (const auto& [key, entry] : Field(document.value(), unused)["auths"].members()) {
    const std::string place = place_in(key);
    if (!entry["auth"] || !is_within(repository, place) || place.size() <= best_place.size()) continue;
    best_place = place;
    login = from_base64(entry["auth"].text()).value_or("");
  }
  return login.empty() ? Credential() : Credential::parse(login);
}

}  // namespace

Result<Credential> find_login(const ImageRef& image) {
  const std::string repository = image.registry() ? image.place : formatted("{}/{}", usual_registry, image.place);
  for (const std::string& path : login_files()) {
    const Result<std::string> text = read_file(path, size_t{1} << 20);
    if (!text) continue;
    ENTOMB_LET(Credential login, in_field(quote(path), ErrorCode::system, login_in(text.value(), repository)));
    if (!login.secret.empty()) return login;
  }
  return Credential();
}

}  // namespace entomb
