#pragma once

#include <optional>

#include "core/net/http_head.hpp"
#include "core/net/target.hpp"
#include "ring/loop/lifeline.hpp"
#include "ring/proxy/dialer.hpp"
#include "ring/proxy/head_reader.hpp"
#include "ring/proxy/own_loopback.hpp"
#include "ring/proxy/pump.hpp"
#include "ring/proxy/resolver.hpp"

namespace entomb {

// What one job's connections share. It outlives them.
struct Gateway {
  Loop& loop;
  AllowList allowed;
  Traffic traffic;
  Conduit conduit;
  Resolver resolver;
  OwnLoopback own_loopback;
  Traffic own_traffic{unlimited_size, {}};  // What stays inside the sandbox has no limit, and is not reported.
};

// One connection from a job: one request, judged once, and then one address for good.
class Session {
 public:
  // `on_end` is called in a later turn, and destroys the session.
  Session(Gateway& gateway, Fd client, Loop::Callback on_end);
  // Resets a connection that has not ended, so that neither side takes a part for the whole, and nothing lingers.
  ~Session();

 private:
  void judge(const Result<std::string>& head);
  void dial(const Target& target, std::vector<Address> addresses);
  void dial_own_loopback(const Target& target);
  void relay(NetworkUse& use);
  void pass_response(NetworkUse& use);
  void deny(const std::string& target, const std::string& reason, bool unlisted_address = false);
  void give_up(NetworkUse& use, const Error& error);
  void refuse(int status, std::string_view reason);
  void drain_input();
  void half_ended(Pump::End outcome, const Fd& sink);
  void end() { std::exchange(on_end_, {})(); }

  Gateway& gateway_;
  Traffic* traffic_ = &gateway_.traffic;
  Loop::Callback on_end_;
  Fd client_;
  Fd server_;
  ProxyRequest request_;
  int open_halves_ = 2;
  bool broken_ = false;
  HeadReader heads_;
  std::optional<Dialer> dialer_;
  std::optional<Pump> up_;
  std::optional<Pump> down_;
  Pending draining_;
  Lifeline lifeline_;
};

}  // namespace entomb
