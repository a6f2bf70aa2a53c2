#pragma once

#include "core/net/target.hpp"

namespace entomb {

// An HTTP proxy through which the supervisor makes its jobs' connections.
struct UpstreamProxy {
  Target server;
  std::string credential;  // "USER:PASSWORD", or empty.

  // "http://USER:PASSWORD@HOST:PORT", as $https_proxy has it. No error repeats the URL.
  static Result<UpstreamProxy> parse(std::string_view url);

  // The request for a tunnel.
  [[nodiscard]] std::string connect_to(const Target& target) const;
};

}  // namespace entomb
