#pragma once

#include "core/net/upstream_proxy.hpp"
#include "ring/proxy/dialer.hpp"
#include "ring/proxy/head_reader.hpp"
#include "ring/proxy/resolver.hpp"

namespace entomb {

// Connects through the upstream proxy, always with CONNECT. Of that proxy's answer only the status is passed on, since
// an error page can quote the credential.
class Tunnel {
 public:
  Tunnel(Loop& loop, Resolver& resolver, const UpstreamProxy& upstream, const Target& target,
         Dialer::Receiver receiver);

 private:
  void ask(const std::string& request);
  void take_answer(const Result<std::string>& head);
  void fail(std::string_view why);

  Loop& loop_;
  Dialer::Receiver receiver_;
  Fd socket_;
  std::optional<Dialer> dialer_;
  HeadReader heads_;
  Pending patience_;
  Lifeline lifeline_;
};

}  // namespace entomb
