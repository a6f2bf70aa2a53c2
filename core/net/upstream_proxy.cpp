#include "core/net/upstream_proxy.hpp"

#include <boost/algorithm/string/predicate.hpp>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {

Result<UpstreamProxy> UpstreamProxy::parse(std::string_view url) {
  constexpr std::string_view scheme = "http://";
  constexpr size_t longest_url = 8192;
  if (!boost::istarts_with(url, scheme) || url.size() > longest_url)
    return make_error(ErrorCode::usage, "must be http://HOST:PORT, or http://USER:PASSWORD@HOST:PORT");
  url.remove_prefix(scheme.size());
  if (url.ends_with('/')) url.remove_suffix(1);
  const size_t at = url.rfind('@');
  const auto server = Target::parse(url.substr(at + 1), 80);
  if (!server) return make_error(ErrorCode::usage, "its host {}", server.error().message);
  if (at == std::string_view::npos) return UpstreamProxy{server.value()};
  const std::string_view login = url.substr(0, at);
  return UpstreamProxy{server.value(), percent_decoded(login) + (login.find(':') == std::string_view::npos ? ":" : "")};
}

std::string UpstreamProxy::connect_to(const Target& target) const {
  const std::string login = credential.empty() ? "" : "Proxy-Authorization: Basic " + to_base64(credential) + "\r\n";
  return formatted("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n{1}\r\n", target.text(), login);
}

}  // namespace entomb
