#pragma once

#include "core/job/host_access.hpp"
#include "core/job/request.hpp"
#include "core/net/remote_url.hpp"

namespace entomb {

struct Credential {
  std::string user;
  std::string secret;  // Empty if there is none.

  // One line: "USER:SECRET", or a token alone. No error repeats it.
  static Result<Credential> parse(std::string_view text);
  // For what a server said, which may repeat what it was sent.
  [[nodiscard]] std::string conceal_in(std::string text) const;
};

// A repository on a server, and all that a fetch from it is given.
struct GitRemote {
  RemoteUrl url;
  Network network;
  Credential credential;
};

// A fetch may find its server at one of these private `addresses`, or at one that the job's network lists.
Network network_for(const Target& server, const std::vector<std::string>& addresses, const Network& job_network);

// These block.
Result<Credential> read_credential(const std::string& path, const HostAccess& access);
Result<GitRemote> find_remote(const Repo& repo, const Network& job_network, const HostAccess& access);

}  // namespace entomb
