#include "tests/network/network_test.hpp"

namespace entomb::test {

// The repository "app" has v1 and a later commit on main. Beneath /private it needs a credential.
struct Fetched : NetworkTest {
  static constexpr const char* secret = "s3cr3t:with $odd `bytes`";

  void SetUp() override {
    NetworkTest::SetUp();
    write(".gitconfig", "[user]\nname = t\nemail = t@t\n[init]\ndefaultBranch = main\n[safe]\ndirectory = *\n");
    write("credential", std::string("\xef\xbb\xbfme:") + secret + "\r\n\r\n", 0600);
    shell(R"(git init -q www/app; cd www/app; echo one >f; git add f; git commit -qm one; git tag -a v1 -m v1
             git branch old; echo two >f; git commit -qam two)");
  }
};
INSTANTIATE_TEST_SUITE_P(As, Fetched, ::testing::Values(root_user, ordinary_user), user_name);

TEST_P(Fetched, TakesBranchesTagsAndCommitsAndGivesTheJobNoNetwork) {
  const std::string first = shell("git -C www/app rev-parse old").substr(0, 40);
  const std::string script =
      "cat f; git branch --show-current; git status --porcelain; git remote; env | grep -i proxy";
  for (const auto& [ref, seen] : {std::pair<std::string, std::string>{"HEAD", "two\nmain\n"},
                                  {"old", "one\nold\n"},
                                  {"v1", "one\n"},
                                  {first, "one\n"}}) {
    const Document result = online(script, {"--repo", "https://Example.org./git/app/", "--ref", ref});
    EXPECT_EQ(result.out(), seen) << result;
    EXPECT_EQ(result["/commit"] == first, ref != "HEAD");
  }
  EXPECT_EQ(online("git log --format=%s", {"--repo", "http://example.org/git/app", "--depth", "1"}).out(), "two\n");
  EXPECT_EQ(online("git describe; echo x >f", {"--repo", "http://example.org/git/app", "--ref", "old", "--diff"}).out(),
            "v1\n");
  EXPECT_THAT(online("true", {"--repo", "http://example.org/git/app", "--ref", "nope"}).message(),
              HasSubstr("no branch or tag 'nope'"));
}

TEST_P(Fetched, ReachesOnlyItsOwnHost) {
  const Document moved =
      online("true", {"--repo", "https://example.org/moved/app", "--allow", "other.example.org:443"});
  EXPECT_EQ(moved.ending(), "start_failed repo_failed");
  EXPECT_THAT(moved.message(), HasSubstr("may not reach other.example.org:443"));
  EXPECT_EQ(moved["/network/1/target"] + moved["/network/1/allowed"] + moved["/network/1/fetch"],
            "other.example.org:443falsetrue");
  const std::string url = "https://private.example.org/git/app";
  EXPECT_THAT(online("true", {"--repo", url}).message(), HasSubstr("--repo-address"));
  EXPECT_THAT(requests(), AllOf(Not(HasSubstr("other")), Not(HasSubstr("10.9.8.7"))));
  EXPECT_EQ(online("cat f", {"--repo", url, "--repo-address", "10.9.8.7"}).out(), "two\n");
  EXPECT_EQ(online("cat f", {"--repo", "http://127.0.0.1/git/app"}).out(), "two\n");
  EXPECT_THAT(online("true", {"--repo", "http://example.org/git/app", "--traffic", "1K"}).message(),
              HasSubstr("limits.traffic"));
  EXPECT_THAT(job("true", {"--repo", "https://example.org/git/app"}, in_world(false)).message(),
              HasSubstr("certificate"));
}

TEST_P(Fetched, TakesSubmodulesOfTheSameHostOnly) {
  shell(
      R"sh(nest() { git init -q www/$1; cd www/$1; git config -f .gitmodules submodule.in.path in; git config -f .gitmodules submodule.in.url $3
      git add .; git update-index --add --cacheinfo 160000,$(git -C ../$2 rev-parse HEAD),in; git commit -qm x; cd ../..; }
    nest middle app ../app; nest outer middle ../middle; nest stray app https://other.example.org/git/app)sh");
  const Document result =
      online("cat in/in/f; git status --porcelain; git remote",
             {"--repo", "https://example.org/private/outer", "--submodules", "--repo-credential", "credential"});
  EXPECT_EQ(result.out(), "two\n") << result;
  EXPECT_THAT(online("true", {"--repo", "https://example.org/git/stray", "--submodules"}).message(),
              HasSubstr("may not reach other"));
}

TEST_P(Fetched, CredentialReachesNeitherTheJobNorTheRecordsNorACommandLine) {
  const std::string url = "https://example.org/private/app";
  serve({}, in_world());
  const std::string search =
      "cat f; grep -rsl 's3cr[3]t' /workspace /tmp /home /etc /dev/shm /proc/[0-9]*/{environ,cmdline}";
  EXPECT_EQ(wait(submit(search, {"--repo", url, "--repo-credential", "credential"})).out(), "two\n");
  EXPECT_EQ(wait(submit("cat f", {"--repo", url, "--repo-credential", write("token", "token")})).out(), "two\n");
  // The checkout is cached by now, and still not to be had without the credential.
  EXPECT_THAT(wait(submit("cat f", {"--repo", url})).message(), HasSubstr("wants a credential"));
  EXPECT_THAT(wait(submit("cat f", {"--repo", url, "--repo-credential", write("wrong", "me:s3cr3t")})).message(),
              HasSubstr("refused the credential"));
  EXPECT_THAT(wait(submit("true", {"--repo", "https://example.org/private/tattler", "--repo-credential", "credential"}))
                  .message(),
              HasSubstr("you sent me:*** as Basic ***"));
  EXPECT_THAT(wait(submit("true", {"--repo", url, "--repo-credential", write("two", "s3cr3t\ns3cr3t")})).message(),
              HasSubstr("one line"));
  EXPECT_THAT(submit("true", {"--repo", "https://me:s3cr3t@example.org/app"}),
              AllOf(HasSubstr("--repo-credential"), Not(HasSubstr("s3cr3t"))));
  EXPECT_EQ(outside("grep -rl s3cr3t state").out, "");
  EXPECT_THAT(requests(), Not(HasSubstr("command line")));
}

TEST_P(Fetched, PolicyGrantsUrlsAndKeepsItsCredentialToThem) {
  serve({"--policy", write("policy.toml", "[principals.me]\nuid = " + std::to_string(user()) + R"(
argv = true
repos = ["https://example.org/private/a*", "https://private.example.org", "https://other.example.org"]
[repos."https://example.org/private"]
credential = ")" + path("credential") + R"("
[repos."https://private.example.org"]
addresses = ["10.9.8.7"])")},
        in_world());
  const std::string id = submit("cat f", {"--repo", "https://example.org/private/app", "--collect", "f"});
  EXPECT_EQ(wait(id).out(), "two\n");
  EXPECT_EQ(trail({"--job", id}), "submitted network_allowed started ended");
  EXPECT_EQ(client({"adopt", id, "--to", "adopted"}).status, 0);
  EXPECT_EQ(wait(submit("cat f", {"--repo", "https://private.example.org/git/app"})).out(), "two\n");
  EXPECT_THAT(wait(submit("true", {"--repo", "https://other.example.org/private/app"})).message(),
              HasSubstr("wants a credential"));
  for (const Words& flags :
       std::vector<Words>{{"--repo", "https://example.org/private/b"},
                          {"--repo", "http://example.org/private/app"},
                          {"--repo", "https://example.org/private/app", "--submodules"},
                          {"--repo", "https://other.example.org/app", "--repo-credential", "credential"},
                          {"--repo", "https://other.example.org/app", "--repo-address", "127.0.0.1"}}) {
    EXPECT_THAT(submit("true", flags), HasSubstr("its entry in the policy")) << flags.back();
  }
  EXPECT_THAT(submit("true", {"--repo", "https://example.org/private/app/../b"}), HasSubstr("no '..'"));
}

TEST_P(Fetched, ServerWithProtocolV0GivesAnAnnotatedTag) {
  const std::string url = "http://example.org/v0/app";
  shell("git -C www/app branch -qD old");
  for (const char* depth : {"0", "1"}) {
    const Document result = online("cat f; git describe", {"--repo", url, "--ref", "v1", "--depth", depth});
    EXPECT_EQ(result.out(), "one\nv1\n") << result;
    EXPECT_EQ(result["/commit"] + "\n", shell("git -C www/app rev-parse v1^{commit}"));
  }
  const std::string unadvertised = shell("git -C www/app rev-parse main~").substr(0, 40);
  EXPECT_THAT(online("true", {"--repo", url, "--ref", unadvertised}).message(), HasSubstr("name a branch or a tag"));
}

TEST_P(Fetched, ServersBranchesAreFurtherRefsOfOrigin) {
  const Words flags{"--repo", "https://example.org/git/app", "--ref", "old", "--with-ref", "origin/main"};
  EXPECT_EQ(
      online("git diff --name-only origin/main; git merge-base --is-ancestor HEAD origin/main && echo behind", flags)
          .out(),
      "f\nbehind\n");
}

}  // namespace entomb::test
