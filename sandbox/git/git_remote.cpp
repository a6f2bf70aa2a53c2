#include "sandbox/git/git_remote.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {

Result<Credential> read_credential(const std::string& path, const HostAccess& access) {
  ENTOMB_LET(const Fd file, access.open(HostAccess::Use::credential, path, O_RDONLY | O_NONBLOCK));
  // Each job reads it anew, which a pipe would not survive.
  if (struct stat status{}; ::fstat(file.get(), &status) < 0 || !S_ISREG(status.st_mode))
    return make_error(ErrorCode::system, "{} is not a regular file", quote(path));
  ENTOMB_LET(const std::string text, read_all(file.get(), path, size_t{16} << 10));
  return in_field(quote(path), ErrorCode::system, Credential::parse(text));
}

Result<Credential> Credential::parse(std::string_view text) {
  text = trim(without_bom(text));
  const size_t colon = text.find(':');
  Credential credential{"x-access-token", std::string(text)};  // Servers that take a token take any user with it.
  if (colon != std::string_view::npos)
    credential = {std::string(text.substr(0, colon)), std::string(text.substr(colon + 1))};
  if (credential.secret.empty() || printable(text) != text || credential.secret.starts_with("//") ||
      credential.secret.starts_with(' '))
    return make_error(ErrorCode::system, "must hold one line of UTF-8: USER:SECRET, or a token alone");
  return credential;
}

std::string Credential::conceal_in(std::string text) const {
  if (secret.empty()) return text;
  boost::replace_all(text, to_base64(user + ":" + secret), "***");
  boost::replace_all(text, secret, "***");
  return text;
}

Network network_for(const Target& server, const std::vector<std::string>& addresses, const Network& job_network) {
  std::vector<std::string> allowed{server.text()};
  for (const std::string& text : addresses) {
    if (const auto address = Address::parse(text)) allowed.push_back(Target::at(*address, server.port).text());
  }
  const AllowList job_rules(job_network.allow);
  for (const Rule& rule : job_rules.rules()) {
    if (!server.address && rule.target.address && rule.has_port(server.port))
      allowed.push_back(Target::at(*rule.target.address, server.port).text());
  }
  return {std::move(allowed)};
}

Result<GitRemote> find_remote(const Repo& repo, const Network& job_network, const HostAccess& access) {
  ENTOMB_LET(const RemoteUrl url, RemoteUrl::parse(repo.url));
  GitRemote remote{url, network_for(url.server, repo.addresses, job_network)};
  if (!repo.credential.empty()) {
    ENTOMB_LET(remote.credential,
               in_field("repo.credential", ErrorCode::repo_failed, read_credential(repo.credential, access)));
  }
  return remote;
}

}  // namespace entomb
