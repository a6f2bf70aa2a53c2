#include "core/text/text.hpp"
#include "tests/image/image_test.hpp"

namespace entomb::test {

// The server's own user has no entry. It has stored two images, and a team may run one of them.
struct OperatorsImages : WithImages<ServerTest> {
  static constexpr uid_t team = 43221;

  void SetUp() override {
    ServerTest::SetUp();
    add_image("base");
    add_image("hidden");
    serve({"--policy", write("policy.toml", R"([principals.team]
uid = 43221
argv = true
max_open = 1
images = ["base"]
save = ["*"]
caches = ["*"])")});
    ASSERT_EQ(
        client({"run", "--image", "base", "--save", "own", "--cache", "c:c", "--", "sh", "-c", ":>c/f"}, team).err, "");
  }
  std::string listed(Words words, std::optional<uid_t> uid = {}) {
    words.emplace_back("--json");
    const Finished finished = client(words, uid);
    std::string all;
    for (const Document& tree : Document::lines(finished.out)) all += tree["/principal"] + "/" + tree["/name"] + " ";
    return all + finished.err;
  }
};
INSTANTIATE_TEST_SUITE_P(As, OperatorsImages, ::testing::Values(ordinary_user), user_name);

TEST_P(OperatorsImages, TeamSeesThoseThatItMayRunAndNoOthers) {
  EXPECT_THAT(client({"image", "ls"}, team).out, AllOf(HasSubstr("\nbase "), Not(HasSubstr("hidden"))));
  EXPECT_EQ(listed({"image", "ls", "--usable"}, team), "team/own null/base ");
  EXPECT_EQ(listed({"image", "ls"}, team), "team/own ");
  for (const Words& words : {Words{"image", "ls", "--all"}, Words{"cache", "ls", "--principal", "other"},
                             Words{"image", "rm", "--principal", "", "base"}})
    EXPECT_THAT(client(words, team).err, HasSubstr("only the server's own user"));
  EXPECT_EQ(client({"image", "rm", "base"}, team).status, 125);
}

TEST_P(OperatorsImages, OperatorListsInspectsAndRemovesAnyAndThatIsAudited) {
  EXPECT_EQ(listed({"image", "ls"}), "null/base null/hidden team/own ");
  EXPECT_EQ(listed({"cache", "ls", "--principal", "team"}), "team/c ");
  EXPECT_EQ(Document(client({"image", "inspect", "--principal", "team", "own"}).out)["/name"], "own");
  EXPECT_EQ(client({"image", "export", "--principal", "team", "own", "docker-archive:own.tar"}).err, "");
  EXPECT_EQ(client({"image", "rm", "--principal", "team", "own"}).err, "");
  EXPECT_EQ(client({"cache", "rm", "--principal", "team", "c"}).err, "");
  EXPECT_EQ(client({"image", "rm", "hidden"}).err, "");
  EXPECT_EQ(listed({"image", "ls"}) + listed({"cache", "ls"}), "null/base ");
  EXPECT_THAT(trail({"--principal", "team"}, "/detail"),
              HasSubstr("caches inspect_image 'own' export_image 'own' 'own' remove_image 'own' the image own"));
}

TEST_P(OperatorsImages, OperatorEntersATeamsSandboxWithThatTeamsGrants) {
  const std::string box(trim(client({"open", "--key", "box", "--image", "base"}, team).out));
  Process typed = start_client({"exec", "-i", "box", "--", "sh", "-c", "read line; echo $line"});
  typed.write("hi\n");
  EXPECT_EQ(typed.finish().out, "hi\n");
  EXPECT_THAT(client({"exec", "--user", "root", box, "--", "sh", "-c", ":"}).err, HasSubstr("may not run as root"));
  EXPECT_EQ(client({"close", "box"}).status, 0);
  EXPECT_THAT(trail({"--job", box}), EndsWith("operator closed ended"));
}

TEST_P(OperatorsImages, RemovedTeamsSandboxesStoreNothingAndCanBeClosed) {
  client({"open", "--key", "box", "--image", "base", "--save", "late"}, team);
  const std::string fork(trim(client({"fork", "box"}).out));
  write("policy.toml", "[principals.other]\nuid = 43222\n");
  server().signal(SIGHUP);
  await_log("reloaded");
  EXPECT_THAT(client({"fork", "box"}).err, HasSubstr("team"));
  EXPECT_EQ(client({"snapshot", fork, "copy"}).status, 125);
  EXPECT_THAT(Document(client({"close", "box"}).out).message(), StartsWith("save: "));
  EXPECT_EQ(listed({"image", "ls", "--principal", "team"}), "team/own ");
}

}  // namespace entomb::test
