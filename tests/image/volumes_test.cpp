// Folders that a principal's sandboxes share.

#include "tests/image/image_test.hpp"

namespace entomb::test {

struct SharedVolumes : WithImages<ServerTest> {
  static Words with(const std::string& volume, Words flags = {}) {
    flags.insert(flags.end(), {"--disk", "8MiB", "--volume", volume});
    return flags;
  }
  std::string open_with(Words flags) {
    flags.insert(flags.begin(), "open");
    const Finished opened = client(flags);
    EXPECT_EQ(opened.status, 0) << opened.err;
    return std::string(trim(opened.out));
  }
  Finished in_box(const std::string& box, const std::string& script) {
    return client({"exec", box, "--", "bash", "-c", script});
  }
};
INSTANTIATE_TEST_SUITE_P(As, SharedVolumes, ::testing::Values(root_user, ordinary_user), user_name);

TEST_P(SharedVolumes, LastAsLongAsAnySandboxHasThem) {
  serve();
  const std::string first = open_with(with("data:/data"));
  const std::string second = open_with(with("data:seen:ro"));
  EXPECT_EQ(in_box(first, "echo hello >/data/word").status, 0);
  EXPECT_EQ(client({"close", first}).status, 0);
  EXPECT_EQ(in_box(second, "cat seen/word; touch seen/new || echo read-only").out, "hello\nread-only\n");
  EXPECT_EQ(client(run_words("ls /data", with("other:/data"))).out, "");
  EXPECT_EQ(client(run_words("ls /data", with("data:/data"))).out, "word\n");
  EXPECT_EQ(client({"close", second}).status, 0);
  EXPECT_EQ(client(run_words("ls /data", with("data:/data"))).out, "");
  EXPECT_TRUE(eventually([&] { return count_drafts() == 0; }));
}

TEST_P(SharedVolumes, AreOnePrincipalsAndNeedAGrant) {
  write("policy.toml", formatted(R"([principals.me]
uid = {0}
acts_for = ["other"]
{1}
[principals.other]
{1})",
                                 user(), "argv = true\nmax_open = 1\nvolumes = ['data']\nmax = { disk = '8MiB' }"));
  serve({"--policy", "policy.toml"});
  EXPECT_EQ(in_box(open_with(with("data:/data")), "touch /data/mine").status, 0);
  EXPECT_EQ(client(run_words("ls /data; echo end", with("data:/data"))).out, "mine\nend\n");
  EXPECT_EQ(client(run_words("ls /data; echo end", with("data:/data", {"--as", "other"}))).out, "end\n");
  EXPECT_THAT(client(run_words("true", with("more:/data"))).err, HasSubstr("may not use the volume 'more'"));
}

TEST_P(SharedVolumes, CountAgainstTheDiskLimit) {
  EXPECT_THAT(job("true", {"--volume", "data:/data"})["/error/message"], HasSubstr("limits.disk"));
  for (const char* end : {"", "; sleep 200"}) {
    const std::string script = std::string("head -c 5M /dev/zero | tee f >/data/f") + end;
    EXPECT_EQ(job(script, with("data:/data", {"--state", "state"})).ending(), "disk_limit");
  }
  EXPECT_EQ(count_drafts(), 0);
}

TEST_P(SharedVolumes, NoLinkInOneLeadsAMountElsewhere) {
  serve();
  write("given/file", "given\n");
  const std::string box = open_with(with("data:/data"));
  const Words nested = with("data:/data", {"--mount", "given:/data/folder/inner"});
  EXPECT_EQ(client(run_words("cat /data/folder/inner/file", nested)).out, "given\n");
  EXPECT_EQ(in_box(box, "rm -r /data/folder && ln -s /tmp /data/folder").status, 0);
  EXPECT_THAT(client(run_words("true", nested)).err, HasSubstr("may not pass through a link"));
}

}  // namespace entomb::test
