// What helpers answer, and which of them can be shared.

#include <gmock/gmock.h>

#include "sandbox/git/git_jobs.hpp"
#include "sandbox/helper/answer.hpp"
#include "sandbox/warm/template_job.hpp"

namespace entomb {
namespace {

Output printed_whole(const std::string& text) { return {text, text.size()}; }

TEST(HelperAnswers, HaveValuesWarningsAndAnErrorWithItsFix) {
  const HelperAnswer answer(printed_whole(
      "tag a b\nunchanged\nfix stray\nwarning w\ntag c\nwarning w\nerror old\nfix old\nerror no\nfix so"));
  EXPECT_THAT(answer.values("tag"), testing::ElementsAre("a b", "c"));
  EXPECT_TRUE(answer.has("unchanged"));
  EXPECT_FALSE(answer.has("digest"));
  EXPECT_THAT(answer.warnings(), testing::ElementsAre("w"));
  EXPECT_EQ(answer.error().value().message, "no; so");
  EXPECT_EQ(answer.error().value().fix, "so");
}

TEST(HelperAnswers, BoundTheirMessagesAndLeaveNoPartOfASecret) {
  const std::string padding(HelperAnswer::longest_message - 4, 'x');
  std::string text = "error " + padding + "hunter2 and more\n";
  for (int i = 0; i < 100; ++i) text += "warning \x1b" + std::to_string(i) + "\n";
  const HelperAnswer answer(printed_whole(text), {"user", "hunter2"});
  EXPECT_EQ(answer.error().value().message, padding + "*** ");
  EXPECT_EQ(answer.warnings().size(), HelperAnswer::most_warnings);
  EXPECT_EQ(answer.warnings().front(), "\\x1b0");
}

TEST(HelperAnswers, MakeNoLineOfThePiecesBesideACut) {
  const std::string head = "tag a\ntag b";
  const HelperAnswer answer(Output{head + "error forged\ntag z\n", 1000, head.size()});
  EXPECT_THAT(answer.values("tag"), testing::ElementsAre("a", "z"));
  EXPECT_FALSE(answer.error());
}

struct WantedCheckout {
  Request request{.repo = Repo{"/r"}, .principal = "a"};
  HelperLimits limits;
  GitOrigin origin = GitSource{"/r/.git", "/r/.git", "/r"};
  GitAnswer resolved{.commit = "1", .wanted = "1"};

  [[nodiscard]] std::string key() const { return checkout_key(request, limits, origin, resolved); }
};

TEST(HelperKeys, LetPrincipalsAndWorkTreesShareACheckout) {
  WantedCheckout first;
  WantedCheckout second{.limits = {.cores = {1}}, .origin = GitSource{"/r/.git", "/r/.git/worktrees/w", "/w"}};
  second.request.principal = "b";
  second.request.argv = {"other"};
  second.request.waive = {Control::cpu};
  EXPECT_EQ(first.key(), second.key());
  // The submodules come from the work tree, which the other may have no right to read.
  first.request.repo->submodules = second.request.repo->submodules = true;
  EXPECT_NE(first.key(), second.key());
}

TEST(HelperKeys, TellCheckoutsApartByAllThatTheirHelperGets) {
  const auto remote = [](const std::string& secret) {
    return GitRemote{RemoteUrl::parse("https://example.org/r").value(), {}, {"user", secret}};
  };
  const std::vector<std::function<void(WantedCheckout&)>> changes{
      [](auto&) {},
      [](auto& wanted) { wanted.request.repo->depth = 1; },
      [](auto& wanted) { wanted.request.limits.files = 7; },
      [](auto& wanted) { wanted.request.scratch = "/disk"; },
      [](auto& wanted) { wanted.limits.pids = 7; },
      [](auto& wanted) { wanted.resolved.tags = "other"; },
      [](auto& wanted) { wanted.resolved.further = {"2:refs/heads/b"}; },
      [](auto& wanted) { wanted.origin = GitSource{"/r\xfe", "/r\xfe"}; },
      [](auto& wanted) { wanted.origin = GitSource{"/r\xff", "/r\xff"}; },
      [&](auto& wanted) { wanted.origin = remote("one"); },
      [&](auto& wanted) { wanted.origin = remote("two"); }};
  std::set<std::string> keys;
  for (const auto& change : changes) {
    WantedCheckout wanted;
    change(wanted);
    keys.insert(wanted.key());
  }
  EXPECT_EQ(keys.size(), changes.size());
}

TEST(HelperKeys, ShareATemplateOnlyForOnePrincipalAndTheSameSources) {
  const auto key = [](const std::function<void(Request&)>& change, uint64_t inode = 1) {
    Request request{.argv = {"python3", "x"}, .mounts = {{"/a"}, {"/b"}}, .warm = {{"json"}}};
    change(request);
    const std::vector<SandboxSpec::Attachment> attachments{{.from = "/a", .to = "/a", .inode = inode}};
    return template_key(template_job({std::make_shared<const Request>(request)}, attachments, gibibytes(1), {}),
                        attachments);
  };
  const std::string usual = key([](Request&) {});
  EXPECT_EQ(usual, key([](Request& request) { request.argv[1] = "y"; }));
  EXPECT_EQ(usual, key([](Request& request) { request.limits.memory = mebibytes(99); }));
  EXPECT_EQ(usual, key([](Request& request) { request.mounts = {{"/b", "/b"}, {"/a"}}; }));
  EXPECT_NE(usual, key([](Request& request) { request.principal = "b"; }));
  EXPECT_NE(usual, key([](Request& request) { request.limits.hard_stack = mebibytes(99); }));
  EXPECT_NE(usual, key([](Request&) {}, 2));
}

}  // namespace
}  // namespace entomb
