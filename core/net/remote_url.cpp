#include "core/net/remote_url.hpp"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/glob.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

uint16_t usual_port(bool secure) { return secure ? 443 : 80; }

bool is_plain_path(std::string_view path) {
  const auto is_odd = [](char byte) {
    return byte <= ' ' || byte > '~' || std::string_view("?#\\;").find(byte) != std::string_view::npos;
  };
  const auto holds = [&](const char* escape) { return boost::icontains(path, escape); };
  const auto names = split(path, '/');
  return std::ranges::none_of(path, is_odd) &&
         std::ranges::none_of(std::array{"%2e", "%2f", "%5c", "%25", "%0"}, holds) &&
         std::ranges::count(names, ".") + std::ranges::count(names, "..") == 0;
}

}  // namespace

Result<RemoteUrl> RemoteUrl::parse(std::string_view text) {
  const auto refuse = [](const std::string& problem) { return make_error(ErrorCode::invalid_request, "{}", problem); };
  const bool secure = boost::istarts_with(text, "https://");
  if (!secure && !boost::istarts_with(text, "http://"))
    return refuse("must be a local path, or begin with https:// or http://");
  text.remove_prefix(text.find('/') + 2);
  const std::string_view authority = text.substr(0, text.find('/'));
  if (authority.find('@') != std::string_view::npos)
    return refuse("must hold no user or password; put them in a file, and name it with --repo-credential");
  auto server = Target::parse(authority, usual_port(secure));
  if (!server) return refuse("its host " + server.error().message);
  const std::string_view path = text.substr(authority.size());
  if (!is_plain_path(path))
    return refuse("its path must be plain ASCII, with no '..', '?', '#', ';', space or escaped '.' or '/'");
  return RemoteUrl{secure, std::move(server.value()), std::string(path.substr(0, path.find_last_not_of('/') + 1))};
}

std::string RemoteUrl::origin() const {
  const std::string authority = server.text();
  return (secure ? "https://" : "http://") +
         (server.port == usual_port(secure) ? authority.substr(0, authority.rfind(':')) : authority);
}

bool RemoteUrl::is_under(std::string_view pattern) const {
  const auto root = parse(pattern);
  return root && root.value().origin() == origin() &&
         (root.value().path.empty() || Glob(root.value().path).match(path_parts(path)) == Glob::Match::yes);
}

}  // namespace entomb
