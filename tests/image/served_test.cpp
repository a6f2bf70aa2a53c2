// Images on a server: open sandboxes, and the policy.

#include "tests/image/image_test.hpp"

namespace entomb::test {

IMAGE_SUITE(ServedImages, root_user, ordinary_user);

TEST_P(ServedImages, OpenSandboxIsSavedAsItIsClosed) {
  const std::string digest = add_image("base", {}, R"({"config": {"Env": ["A=image"], "WorkingDir": "/etc"}})");
  write("note", "put\n");
  serve();
  std::string box = client({"open", "--image", "base", "--user", "root", "--cache", "c:/c"}).out;
  box.pop_back();
  const Document first(client({"exec", box, "--json", "--", "sh", "-c", "echo $A $PWD $USER | tee /new /c/f"}).out);
  EXPECT_EQ(first.out(), "image /etc root\n") << first;
  EXPECT_EQ(first["/image"], digest);
  EXPECT_EQ(client({"put", box, "note"}).status, 0);
  EXPECT_EQ(client({"exec", box, "--cwd", "/", "--", "sh", "-c", "cat new"}).out, "image /etc root\n");
  EXPECT_THAT(client({"close", box, "--save", "no/name"}).err, HasSubstr("is no name"));
  const Finished closed = client({"close", box, "--save", "ready"});
  EXPECT_EQ(closed.status, 0) << closed.err;
  EXPECT_THAT(client({"close", box, "--save", "again"}).err, HasSubstr("not open"));
  EXPECT_EQ(on("ready", "cat /new /workspace/note /c/f", {"--cache", "c:/c"}).out(),
            "image /etc root\nput\nimage /etc root\n");
}

TEST_P(ServedImages, PolicyGrantsImagesRootSavingAndCaches) {
  constexpr uid_t builder = 43230;
  constexpr uid_t reader = 43231;
  add_image("base", {"file 644 whose operator"});
  add_image("hidden");
  make_layout("granted/one", {busybox_layer});
  serve({"--policy", write("policy.toml", formatted(R"([verbs.look]
argv = ["sh", "-c", "cat /whose; ls /c"]
image = "base"
caches = [{{name = "c", to = "/c"}}]
[principals.builder]
uid = 43230
argv = true
verbs = ["look"]
images = ["base", "own-*", "{}", "docker://127.0.0.1:9/team"]
root = true
save = ["own-*", "base"]
caches = ["c"]
max_images = "4MiB"
[principals.reader]
uid = 43231
argv = true
images = ["*"]
)",
                                                    path("granted")))});
  const auto as = [&](uid_t uid, Words words) { return start(std::move(words), {.user = uid}).finish(); };
  const auto run = [&](uid_t uid, const std::string& image, Words flags = {}, const std::string& script = "true") {
    flags.insert(flags.begin(), {"run", "--json", "--image", image});
    flags.insert(flags.end(), {"--", "sh", "-c", script});
    return Document(client(flags, uid).out);
  };
  EXPECT_EQ(run(builder, "oci:granted/one:it").ending(), "exited 0");
  EXPECT_EQ(run(builder, "base", {"--user", "root", "--save", "own-1", "--cache", "c:/c"}, "touch /c/poison").ending(),
            "exited 0");
  EXPECT_EQ(run(builder, "docker://127.0.0.1:9/team/app").ending(), "start_failed image_failed");
  for (const char* image : {"hidden", "oci:hidden:it", "/", "docker://127.0.0.1:9/teams/app", "docker://team/app"})
    EXPECT_EQ(run(builder, image).ending(), "refused denied") << image;
  for (const char* image : {"oci:granted/one:it", "docker://127.0.0.1:9/team/app"})
    EXPECT_EQ(run(reader, image).ending(), "refused denied") << image;
  for (const Words& flags : {Words{"--user", "root"}, {"--save", "x"}, {"--cache", "c:/c"}})
    EXPECT_EQ(run(reader, "base", flags).ending(), "refused denied") << flags[0];
  EXPECT_THAT(run(reader, "own-1").message(), HasSubstr("there is no image"));

  // Its own image takes the place of the operator's. But a verb has neither that nor its cache.
  EXPECT_EQ(run(builder, "base", {"--user", "root", "--save", "base"}, "echo -n own >/whose").ending(), "exited 0");
  EXPECT_EQ(run(builder, "base", {}, "cat /whose").out(), "own");
  EXPECT_EQ(run(reader, "base", {}, "cat /whose").out(), "operator");
  EXPECT_EQ(client({"run", "--verb", "look"}, builder).out, "operator");

  const std::string fill = "head -c 3000000 /dev/urandom >f";
  EXPECT_EQ(run(builder, "base", {"--save", "own-1"}, fill)["/error"], "null");
  EXPECT_EQ(run(builder, "base", {"--save", "own-2"}, fill)["/error/code"], "store_full");
  EXPECT_THAT(as(builder, {"image", "ls", "--socket", "sock"}).out,
              AllOf(HasSubstr("own-1"), Not(HasSubstr("hidden"))));
  EXPECT_THAT(as(reader, {"image", "rm", "base", "--socket", "sock"}).err, HasSubstr("there is no image"));
  EXPECT_EQ(as(builder, {"image", "rm", "own-1", "--socket", "sock"}).status, 0);
  EXPECT_THAT(trail({"--principal", "builder"}), EndsWith("removed"));
  EXPECT_EQ(names("image"), "base hidden");
}

}  // namespace entomb::test
