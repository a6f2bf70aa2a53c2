#pragma once

#include <sys/mount.h>

#include "tests/server/server_test.hpp"

namespace entomb::test {

// Entomb and the servers of servers.py share a network namespace that leads nowhere else.
class NetworkTest : public ServerTest {
 protected:
  void SetUp() override {
    ServerTest::SetUp();
    write("resolv.conf", "nameserver 127.0.0.1\nsearch searched.example.org\n");
    write("www/hello", "hello\n");
    const auto leave_network = [] { require(::unshare(CLONE_NEWNET) == 0, "unshare"); };
    world_.emplace(start_program(
        {"/usr/bin/python3", "-I", ENTOMB_SOURCE_DIR "/tests/network/servers.py", has_far_host_ ? "far" : ""},
        {.prepare = leave_network, .user = root_user}));
    ASSERT_EQ(world_.value().read_line(), "ready") << world_.value().finish().err;
  }
  void TearDown() override {
    if (world_) world_->finish();
    ServerTest::TearDown();
  }

  Launch in_world(bool trusting = true) {
    return {.prepare = [this, trusting] {
      const Fd network(::open(("/proc/" + std::to_string(world_.value().pid()) + "/ns/net").c_str(), O_RDONLY));
      require(::setns(network.get(), CLONE_NEWNET) == 0, "setns");
      mount_privately("resolv.conf", "/etc/resolv.conf", nullptr, MS_BIND, nullptr);
      if (trusting) ::setenv("SSL_CERT_FILE", "certificate.pem", 1);
    }};
  }
  Document online(const std::string& script, Words flags) { return job(script, std::move(flags), in_world()); }
  std::string shell(const std::string& script) {
    const Finished finished = outside("set -e; " + script, in_world().prepare);
    EXPECT_EQ(finished.status, 0) << finished.err;
    return finished.out;
  }
  [[nodiscard]] std::string requests() const { return read("requests.log"); }

  // Bash that leaves programs no word of the proxy.
  static constexpr const char* no_variables =
      "unset {http,https,no}_proxy {HTTP,HTTPS,NO}_PROXY JAVA_TOOL_OPTIONS NODE_USE_ENV_PROXY; ";

  // These two are for a server. The first returns the sandbox's id, or else the complaint.
  std::string open(Words flags, std::optional<uid_t> uid = {}) {
    flags.insert(flags.begin(), "open");
    const Finished finished = client(flags, uid);
    return finished.status == 0 ? finished.out.substr(0, finished.out.size() - 1) : finished.err;
  }
  Document exec(const std::string& box, const std::string& script, std::optional<uid_t> uid = {}) {
    return Document(client({"exec", box, "--json", "--", "bash", "-c", script}, uid).out);
  }

  bool has_far_host_ = false;

 private:
  std::optional<Process> world_;
};

// The world also has a host that is not Entomb's own, and an upstream proxy.
struct FarNetworkTest : NetworkTest {
  FarNetworkTest() { has_far_host_ = true; }
};

}  // namespace entomb::test
