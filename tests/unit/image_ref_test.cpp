#include "core/job/image_ref.hpp"

#include <gmock/gmock.h>

namespace entomb {
namespace {

TEST(ImageRef, UsualNameIsItsLastPart) {
  const std::pair<const char*, const char*> cases[] = {{"docker://example.org:5000/team/app:1.2", "app:1.2"},
                                                       {"docker://debian:latest", "debian"},
                                                       {"docker://example.org/app@sha256:00", "app"},
                                                       {"oci:/srv/layout:tag", "layout:tag"},
                                                       {"docker-archive:/srv/app.tar", "app"},
                                                       {"/srv/root/", "root"}};
  for (const auto& [text, name] : cases) {
    EXPECT_TRUE(ImageRef::parse(text).check()) << text;
    EXPECT_EQ(ImageRef::parse(text).text(), text);
    EXPECT_EQ(ImageRef::parse(text).usual_name(), name);
  }
}

TEST(ImageRef, WhatAToolCouldReadOtherwiseIsInvalid) {
  for (const char* text : {"docker://", "docker://example.org/team/../other", "docker://example.org//a", "docker://-x",
                           "docker://a b", "docker://example.org:0/a", "docker://a:", "oci:", "-x", "a b", ""})
    EXPECT_FALSE(ImageRef::parse(text).check()) << text;
}

TEST(ImageRef, GlobDoesNotCrossASlash) {
  EXPECT_TRUE(ImageRef::parse("docker://a.example.org/team/app:1").is_under("docker://*.example.org/team"));
  EXPECT_FALSE(ImageRef::parse("docker://other.org/a.example.org/team").is_under("docker://*.example.org/team"));
  EXPECT_FALSE(ImageRef::parse("docker://example.org/app").is_under("*"));
}

TEST(AllowList, OnlyAPullReachesAnyPublicName) {
  const AllowList list(std::vector{std::string(AllowList::any_public_name)});
  const Target name = Target::parse("cdn.example.org:443").value();
  EXPECT_TRUE(list.allows(name));
  EXPECT_FALSE(list.allows(Target::parse("cdn.example.org:80").value()));
  EXPECT_FALSE(list.allows(Target::parse("10.0.0.1:443").value()));
  EXPECT_FALSE(list.reachable(name, {Address::parse("10.0.0.1").value()}, {}));
  EXPECT_FALSE(Rule::parse(AllowList::any_public_name));
}

}  // namespace
}  // namespace entomb
