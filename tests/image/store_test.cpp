// Pulling into the store, saving, and making room.

#include "tests/image/image_test.hpp"

namespace entomb::test {

IMAGE_SUITE(ImageStore, root_user, ordinary_user);

TEST_P(ImageStore, ImageIsUnpackedOnceAndAgainWhenItsSourceChanges) {
  const std::string digest = add_image("base");
  const Finished again = stored({"image", "pull", "oci:base:it"});
  EXPECT_EQ(again.out, "base:it " + digest + "\n");
  EXPECT_EQ(again.err, "") << "it has unpacked it again";
  EXPECT_EQ(on("oci:base:it", "true")["/image"], digest);
  EXPECT_EQ(names("image"), "base base:it");
  EXPECT_EQ(count_layers(), 1);

  const std::string newer = make_layout("base", {busybox_layer, "file 644 new x"});
  EXPECT_EQ(on("oci:base:it", "true")["/image"], newer);
  EXPECT_EQ(on("base", "true")["/image"], digest);
  EXPECT_EQ(stored({"image", "rm", "base", "base:it"}).status, 0);
  EXPECT_EQ(count_layers(), 2);
  EXPECT_THAT(stored({"image", "rm", "base"}).err, HasSubstr("there is no image 'base'"));
}

TEST_P(ImageStore, SavedImageKeepsLinksModesAndDeletions) {
  add_image("base", {"file 644 old/a x\nfile 644 gone x\nfile 644 edited base\nfile 644 turned/a x"},
            R"({"config": {"Env": ["A=image"]}})");
  write("data/file", "host");
  const Document saver =
      on("base", R"(set -e; echo work >work; ln work hard; cd /; rm -r gone old turned; mkdir old
      touch old/b; echo -n " more" >>edited; ln -s /etc/passwd turned; mkdir -m 0 closed; echo x >closed/f
      echo y >tool; chmod 2751 tool; touch -d @1234 tool; mkfifo pipe; truncate -s 9G sparse; n=$(printf 'a\nb'); touch "$n" ./-x)",
         {"--user", "root", "--save", "saved", "--env", "SECRET=1", "--mount", "data:/workspace/data"});
  ASSERT_EQ(saver.ending(), "exited 0") << saver;
  const std::string look = R"(cat work; stat -c %h work; ls data; cd /; ls gone old; cat edited; echo; readlink turned
      stat -c '%a %Y' tool; stat -c %a closed; cat closed/f; stat -c %s sparse; ls ./-x a?b | wc -l; echo $A $SECRET)";
  const Document result = on("saved", look, {"--user", "root"});
  EXPECT_EQ(result.out(), "work\n2\nold:\nb\nbase more\n/etc/passwd\n2751 1234\n0\nx\n9663676416\n2\nimage\n")
      << result;
  EXPECT_NE(result["/image"], saver["/image"]);
  EXPECT_EQ(on("base", "cat /edited /gone /old/a").out(), "basexx");

  // The base can go, and a job that is not root saves its workspace.
  EXPECT_EQ(stored({"image", "rm", "base"}).status, 0);
  EXPECT_EQ(on("saved", "rm hard; echo again >>work", {"--save", "saved"}).ending(), "exited 0");
  EXPECT_EQ(on("saved", "ls; cat work /edited").out(), "data\nwork\nwork\nagain\nbase more");
  EXPECT_EQ(count_layers(), 4);
}

TEST_P(ImageStore, NothingThatIsMountedIsSaved) {
  add_image("base", {"file 644 workspace/src/own own\nlink 777 alias /workspace"});
  write("data/secret", "hunter2");
  EXPECT_EQ(on("base", "true", {"--mount", "data:/alias", "--save", "saved"}).ending(), "refused mount_failed");
  const Words cases[] = {{"--mount", "data/secret:file"}, {"--mount", "data:."},    {"--overlay", "data:."},
                         {"--overlay", "data:src"},       {"--mount", "data:/opt"}, {"--cache", "c:."}};
  for (Words flags : cases) {
    const std::string script = flags[0] == "--cache" ? "echo hunter2 >f" : "true";
    flags.insert(flags.end(), {"--user", "root", "--save", "saved"});
    EXPECT_EQ(on("base", script, flags).ending(), "exited 0");
    EXPECT_EQ(on("saved", "cat src/own; grep -r hunter2 . /opt").out(), "own") << flags[1];
  }
}

TEST_P(ImageStore, PullReplacesNoSavedImage) {
  const std::string digest = add_image("base");
  ASSERT_EQ(on("base", "touch f", {"--save", "mine"}).ending(), "exited 0");
  EXPECT_THAT(stored({"image", "pull", "oci:base:it", "mine"}).err, HasSubstr("a saved image is called 'mine'"));
  EXPECT_EQ(stored({"image", "rm", digest}).status, 0);
  EXPECT_EQ(names("image") + on("mine", "ls").out(), "minef\n");
}

TEST_P(ImageStore, OnlyAJobThatExitsZeroIsSaved) {
  add_image("base");
  const Document failed = on("base", "exit 1", {"--save", "failed"});
  EXPECT_EQ(failed.ending(), "exited 1");
  EXPECT_THAT(failed["/warnings/0"], HasSubstr("'failed' was not saved"));
  EXPECT_EQ(on("base", "sleep 99", {"--save", "late", "--wall", "50ms"}).ending(), "wall_limit");
  const Document large = on("base", "head -c 9000000 /dev/zero >f", {"--save", "large", "--image-store", "8MiB"});
  EXPECT_THAT(large.message(), StartsWith("save: it is larger than 8MiB; raise --image-store"));
  EXPECT_THAT(job("true", {"--save", "x"}).message(), HasSubstr("save: needs an image"));
  EXPECT_THAT(on("base", "true", {"--save", "../x"}).message(), HasSubstr("is no name"));
  EXPECT_EQ(names("image"), "base");
  EXPECT_EQ(count_layers(), 1);
}

TEST_P(ImageStore, FolderIsImportedOrSaved) {
  ASSERT_EQ(outside("mkdir -p folder/bin; cp /bin/busybox folder/bin/sh; touch folder/old").status, 0);
  EXPECT_THAT(stored({"image", "pull", "./folder"}).out, StartsWith("folder sha256:"));
  EXPECT_EQ(on("./folder", "rm /old; touch /new", {"--user", "root", "--save", "changed"}).ending(), "exited 0");
  EXPECT_EQ(on("./folder", "touch new", {"--save", "same"}).ending(), "exited 0");
  const std::string look = "ls /old /new new";
  EXPECT_EQ(on("folder", look).out() + on("changed", look).out() + on("same", look).out(), "/old\n/new\n/old\nnew\n");
  EXPECT_EQ(on("./folder", look).out(), "/old\n");
}

TEST_P(ImageStore, LayerThatUnpacksPastTheCapLeavesNothing) {
  for (const char* size : {"9000000", "200000000"}) {
    make_layout("bomb", {busybox_layer, formatted("zeros 644 zeros {}", size)});
    const Document result = on("oci:bomb:it", "echo ran", {"--image-store", "8MiB"});
    EXPECT_EQ(result.ending(), "start_failed store_full") << result;
    EXPECT_EQ(count_layers() + count_drafts(), 0);
  }
}

TEST_P(ImageStore, OldestPulledImageGivesWayUnlessItIsInUse) {
  const auto pull = [&](const std::string& name) {
    make_layout(name, {busybox_layer, "zeros 644 " + name + " 3000000"});
    return stored({"image", "pull", "oci:" + name + ":it", name, "--image-store", "9MiB"});
  };
  ASSERT_EQ(pull("a").status + pull("b").status, 0);
  Process user = start(words_on("a", "echo started; read line; wc -c </a", {"-i"}));
  ASSERT_EQ(user.read_line(), "started");
  ASSERT_EQ(on("b", "true").ending(), "exited 0");
  EXPECT_EQ(pull("c").status, 0);
  EXPECT_EQ(names("image"), "a c");

  EXPECT_EQ(stored({"image", "rm", "a"}).status, 0);
  EXPECT_EQ(count_layers(), 3);
  EXPECT_EQ(user.finish().out, "3000000\n");

  // What is saved never gives way, and neither does what it rests on.
  EXPECT_EQ(on("c", "head -c 3000000 /dev/zero >f", {"--save", "saved"}).ending(), "exited 0");
  EXPECT_THAT(pull("d").err, HasSubstr("there is no room for it"));
  EXPECT_EQ(names("image"), "c saved");
  EXPECT_EQ(count_layers(), 3);
}

TEST_P(ImageStore, InterruptedPullLeavesNothingHalfStored) {
  std::string many;
  for (int i = 0; i < 5000; ++i) many += formatted("file 644 {} x\n", i);
  make_layout("slow", {busybox_layer, many});
  for (const int signal : {SIGINT, SIGKILL}) {
    Process pull = start({"image", "pull", "oci:slow:it", "slow", "--state", "state"});
    const TestCgroup& group = cgroup();
    // It is held while its files are being written.
    ASSERT_TRUE(eventually([&] {
      std::error_code absent;
      const std::filesystem::directory_iterator draft(path("state/trees/drafts"), absent);
      if (draft == end(draft) || !std::filesystem::exists(draft->path() / "files/1/1")) return false;
      for (const auto& [pid, name] : group.processes()) {
        if (!name.starts_with("entomb")) ::kill(pid, SIGSTOP);
      }
      return true;
    }));
    pull.signal(signal);
    EXPECT_EQ(pull.finish().status, signal == SIGINT ? 130 : -SIGKILL);
    EXPECT_TRUE(eventually([&] { return group.processes().empty() && group.job_groups().empty(); }));
    EXPECT_EQ(count_layers(), 0);
    EXPECT_EQ(count_drafts(), signal == SIGINT ? 0 : 1);
    EXPECT_EQ(names("image"), "");
  }
  add_image("next");
  EXPECT_EQ(count_layers() + count_drafts(), 1);
}

}  // namespace entomb::test
