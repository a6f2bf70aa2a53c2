#include <gmock/gmock.h>

#include "core/net/http_head.hpp"
#include "core/net/remote_url.hpp"
#include "core/text/text.hpp"
#include "ring/proxy/groups.hpp"
#include "ring/proxy/made_up_addresses.hpp"

namespace entomb {
namespace {

TEST(Addresses, AreClassifiedUpToTheEdgesOfEachRange) {
  const std::pair<Scope, const char*> cases[] = {
      {Scope::loopback,
       "127.0.0.1 127.255.255.255 0.0.0.0 0.1.2.3 ::1 :: ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::"},
      {Scope::private_use,
       "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.0.1 100.64.0.0 100.127.255.255 "
       "198.19.0.1 fc00:: fd00:ec2::254 fec0::1 ::ffff:a00:1 64:ff9b::10.0.0.1 2002:c0a8:1::1"},
      {Scope::link_local, "169.254.169.254 168.63.129.16 fe80::1 febf::1 ::ffff:169.254.0.1"},
      {Scope::reserved,
       "224.0.0.1 255.255.255.255 192.0.0.192 ff02::1 ::10.0.0.1 ::2 2001::1 64:ff9b:1::1 100::1 4000::"},
      {Scope::global,
       "1.0.0.0 9.255.255.255 11.0.0.0 126.255.255.255 128.0.0.0 172.15.255.255 172.32.0.0 100.63.255.255 "
       "100.128.0.0 169.253.0.1 192.169.0.0 223.255.255.255 203.0.113.7 2001:db8::7 2001:200::1 3fff::1 "
       "::ffff:203.0.113.7 64:ff9b::203.0.113.7 2002:cb00:7107::"}};
  for (const auto& [scope, texts] : cases) {
    for (const std::string& text : split(texts, ' '))
      EXPECT_EQ(name_of(scope_of(Address::parse(text).value())), name_of(scope)) << text;
  }
}

TEST(Targets, HaveOneSpelling) {
  const std::pair<const char*, const char*> cases[] = {{"Example.ORG.:0443", "example.org:443"},
                                                       {"[0:0:0:0:0:0:0:1]:80", "[::1]:80"},
                                                       {"[::FFFF:1.2.3.4]:80", "1.2.3.4:80"},
                                                       {"1.2.3.4.:80", "1.2.3.4:80"},
                                                       {"a_b.3com:65535", "a_b.3com:65535"}};
  for (const auto& [text, spelling] : cases) EXPECT_EQ(Target::parse(text).value().text(), spelling);
}

TEST(Targets, AmbiguousRuleIsRefusedWithItsCause) {
  const std::pair<const char*, const char*> cases[] = {{"example.org", "needs a port"},
                                                       {"a:1 b:2", "by itself"},
                                                       {"a:0", "1 to 65535"},
                                                       {"a:65536", "1 to 65535"},
                                                       {"a:+1", "1 to 65535"},
                                                       {"a:8*", "1 to 65535"},
                                                       {"*:*", "no host name"},
                                                       {"https://example.org:443", "without a scheme"},
                                                       {"*:443", "'*.' only at the start"},
                                                       {"a*.org:443", "'*.' only at the start"},
                                                       {"*.1.2.3.4:443", "before an address"},
                                                       {":443", "empty"},
                                                       {"a..b:1", "empty"},
                                                       {".a:1", "empty"},
                                                       {"b\xc3\xbc.org:1", "xn--"},
                                                       {"127.1:80", "four decimal"},
                                                       {"0x7f000001:80", "four decimal"},
                                                       {"0177.0.0.1:80", "four decimal"},
                                                       {"2130706433:80", "four decimal"},
                                                       {"::1:80", "IPv6"},
                                                       {"[::1]", "needs a port"},
                                                       {"[fe80::1%eth0]:80", "IPv6"},
                                                       {"[1.2.3.4]:80", "no host name"}};
  for (const auto& [text, cause] : cases) {
    const auto valid = validate({.argv = {"true"}, .network = {{text}}});
    ASSERT_FALSE(valid) << text;
    EXPECT_THAT(valid.error().message,
                ::testing::AllOf(::testing::StartsWith("network.allow[0]: "), ::testing::HasSubstr(cause)));
  }
}

TEST(Targets, StarCoversOnlyWholeNamesBeneath) {
  const AllowList list(std::vector<std::string>{"*.example.org:443", "exact.net:443"});
  for (const char* text :
       {"a.example.org:443", "a.b.EXAMPLE.org.:443", "*.example.org:443", "*.a.example.org:443", "exact.net:443"})
    EXPECT_TRUE(list.covers(Rule::parse(text).value())) << text;
  for (const char* text : {"example.org:443", "badexample.org:443", "a.example.org:80", "a.example.org.net:443",
                           "*.org:443", "*.exact.net:443", "a.exact.net:443"})
    EXPECT_FALSE(list.covers(Rule::parse(text).value())) << text;
}

TEST(RemoteUrls, PatternMeansWhatItSays) {
  const auto is_granted = [](const char* text) {
    const auto url = RemoteUrl::parse(text);
    return url && url.value().is_under("https://example.org/team");
  };
  for (const char* text : {"https://example.org/team", "HTTPS://Example.org.:443/team/app.git/"})
    EXPECT_TRUE(is_granted(text)) << text;
  for (const char* text :
       {"https://example.org/teams", "https://example.org", "http://example.org/team", "https://example.org:444/team",
        "https://example.org/team/../x", "https://example.org/team/%2E%2e/x", "https://example.org/team/..;/x",
        "https://example.org/team/..\\x", "https://example.org@other.org/team", "https://example.org/team/a?b",
        "ssh://example.org/team"})
    EXPECT_FALSE(is_granted(text)) << text;
}

TEST(HttpHeads, EndIsFoundAcrossPieces) {
  const std::string_view bytes = "GET / HTTP/1.1\r\nA: b\r\n\r\nbody\r\n\r\n";
  for (size_t searched = 0; searched < 24; ++searched) {
    EXPECT_EQ(end_of_head(bytes.substr(0, searched)), 0U);
    EXPECT_EQ(end_of_head(bytes, searched), 24U);
  }
}

TEST(HttpHeads, ReasonCannotAddALine) {
  EXPECT_THAT(proxy_response(403, "a\r\nSet-Cookie: b"), ::testing::Not(::testing::HasSubstr("\nSet-Cookie")));
}

TEST(HttpHeads, WhatClientsAcceptIsPassedOnInStrictForm) {
  for (const char* head : {"HTTP/1.1 200\r\nA: b\r\n\r\n", "HTTP/1.1 200\nA: b\n\n", "HTTP/1.1 200 \r\nA: b\n\r\n"}) {
    const auto response = read_server_response(head);
    ASSERT_TRUE(response) << head;
    EXPECT_EQ(response.value().head, "HTTP/1.1 200 \r\nA: b\r\nConnection: close\r\n\r\n");
  }
  EXPECT_EQ(read_proxy_request("CONNECT example.org:443 HTTP/1.0\n\n").value().authority, "example.org:443");
  EXPECT_FALSE(read_server_response("SSH-2.0 x\n\n"));
}

TEST(HttpHeads, FieldsThatConnectionNamesAreRemovedUnlessTheyFrameTheBody) {
  const std::string fields =
      "Connection: close, X-One\r\nx-one: 1\r\nconnection: x-two,Content-Length\r\nX-Two: 2\r\nX-Kept: 3\r\n"
      "Content-Length: 4\r\n\r\n";
  const std::string passed = "X-Kept: 3\r\nContent-Length: 4\r\nConnection: close\r\n\r\n";
  EXPECT_EQ(read_proxy_request("POST http://a/ HTTP/1.1\r\n" + fields).value().head,
            "POST / HTTP/1.1\r\nHost: a\r\n" + passed);
  EXPECT_EQ(read_server_response("HTTP/1.1 200 OK\r\n" + fields).value().head, "HTTP/1.1 200 OK\r\n" + passed);
}

TEST(Rules, PublicAndEveryPortAreGrantedOnlyByName) {
  const auto covers = [](const std::string& own, const char* asked) {
    return AllowList(std::span(&own, 1)).covers(Rule::parse(asked).value());
  };
  EXPECT_TRUE(covers("public", "public") && covers("a.test:*", "a.test:1") && covers("*.test:*", "a.test:*"));
  EXPECT_TRUE(covers("[::1]:*", "[0::1]:5432") && covers("a.test:1", "none"));
  EXPECT_FALSE(covers("*.test:*", "public") || covers("public", "a.test:443") || covers("a.test:1", "a.test:*"));
  EXPECT_FALSE(covers("none", "public") || covers("none", "none:80") || covers("public.:80", "public"));
  EXPECT_FALSE(Rule::parse("public:443"));
}

TEST(MadeUpAddresses, EachStandsForOneNameAndTheOldestAreForgotten) {
  MadeUpAddresses addresses;
  const Address in_use = addresses.address_for("in-use", true);
  const Address oldest = addresses.address_for("oldest", false);
  for (size_t i = 0; i < 2 * MadeUpAddresses::most; ++i) {
    const std::string name = "name" + std::to_string(i);
    ASSERT_EQ(*addresses.name_at(addresses.address_for(name, false)), name);
    ASSERT_EQ(*addresses.name_at(in_use), "in-use");
  }
  const std::string* const now = addresses.name_at(oldest);
  EXPECT_TRUE(now == nullptr || *now != "oldest");
  EXPECT_EQ(addresses.name_at(Address::parse("203.0.113.7").value()), nullptr);
}

TEST(Groups, GiveAddressesThatNoProgramMistakes) {
  Groups groups;
  std::vector<std::unique_ptr<Groups::Membership>> members(300);
  for (auto& member : members) member = std::move(groups.join("me", "task", "").value());
  EXPECT_EQ(members[253]->own().address.text() + " " + members[254]->own().address.text(), "198.18.0.254 198.18.1.1");
  members[6].reset();
  EXPECT_EQ(groups.join("me", "task", "db").value()->own().address.text(), "198.18.0.7");
  EXPECT_EQ(groups.join("me", "task", "next").value()->own().address.text(), "198.18.1.47");
}

}  // namespace
}  // namespace entomb
