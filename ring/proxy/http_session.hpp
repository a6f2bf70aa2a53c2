#pragma once

#include "core/net/http_head.hpp"
#include "ring/proxy/route.hpp"
#include "ring/proxy/session.hpp"

namespace entomb {

// A connection to the HTTP proxy: one request, judged once, and then one address for good.
class HttpSession final : public Session {
 public:
  HttpSession(Gateway& gateway, Fd client) : gateway_(gateway), heads_(gateway.loop), route_(gateway) {
    client_ = std::move(client);
  }

  void start() override;
  void judge_again() override;

 private:
  void judge(const Result<std::string>& head);
  void relay(Route::Way way);
  void pass_response(Traffic& traffic, NetworkUse& use);
  void refuse(const Route::Refusal& refusal) { refuse(refusal.is_denial ? 403 : 502, refusal.text); }
  void refuse(int status, std::string_view reason);
  void drain_input();

  Gateway& gateway_;
  ProxyRequest request_;
  HeadReader heads_;
  Route route_;
  Pending draining_;
};

}  // namespace entomb
