#include "sandbox/supervisor/specs/proxy_settings.hpp"

#include <algorithm>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/net/target.hpp"
#include "sandbox/wire/wire.hpp"

namespace entomb {

std::optional<std::string> find_certificates() {
  if (const char* named = ::secure_getenv("SSL_CERT_FILE"); named != nullptr && *named != '\0')
    return absolute_path(named);
  for (const char* path :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}) {
    if (::access(path, F_OK) == 0) return path;
  }
  return std::nullopt;
}

namespace {

void add_proxy_variables(const Network& network, std::map<std::string, std::string>& environment) {
  const std::string proxy = formatted("http://127.0.0.1:{}", wire::proxy_port);
  for (const char* name : {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"}) environment.emplace(name, proxy);
  environment.emplace("NODE_USE_ENV_PROXY", "1");

  // If a rule names the host's loopback, the proxy decides whose loopback each port means.
  const auto is_loopback = [](const Rule& rule) { return rule.target.is_loopback(); };
  const bool asks_proxy_always = std::ranges::any_of(AllowList(network.allow).rules(), is_loopback);
  const std::string own = network.hostname.empty() ? "entomb" : network.hostname;
  if (!asks_proxy_always) {
    for (const char* name : {"no_proxy", "NO_PROXY"}) environment.emplace(name, "localhost,127.0.0.1,::1," + own);
  }

  // Java ignores the variables above, and Maven ignores Java's properties unless it is told. A later option wins.
  std::string& java = environment["JAVA_TOOL_OPTIONS"];
  java = formatted(
      "-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={0} -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={0} "
      "-Dhttp.nonProxyHosts={1} -Daether.connector.http.useSystemProperties=true{2}{3}",
      wire::proxy_port, asks_proxy_always ? "" : "localhost|127.*|[::1]|" + own, java.empty() ? "" : " ", java);
}

}  // namespace

void add_network_variables(const Network& network, std::map<std::string, std::string>& environment) {
  if (network.no_variables) return;
  if (!network.allow.empty()) add_proxy_variables(network, environment);
  // Not GIT_SSL_CAINFO or REQUESTS_CA_BUNDLE, which would override a command's own flags.
  const std::string bundle = environment.emplace("SSL_CERT_FILE", certificates_path).first->second;
  for (const char* name : {"PIP_CERT", "NODE_EXTRA_CA_CERTS", "npm_config_cafile"}) environment.emplace(name, bundle);
}

}  // namespace entomb
