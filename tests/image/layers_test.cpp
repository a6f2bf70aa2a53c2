// What layers keep, what they share, and how images leave the store.

#include <sys/mount.h>

#include "core/text/text.hpp"
#include "tests/image/image_test.hpp"

namespace entomb::test {

struct Layers : WithImages<ServerTest> {
  // The host's programs can set and show attributes.
  static constexpr const char* with_hosts_usr = "link 777 bin usr/bin\nlink 777 lib usr/lib\nlink 777 lib64 usr/lib64";
  Document as_root(const std::string& image, const std::string& script, Words flags = {}) {
    flags.insert(flags.end(), {"--user", "root"});
    return on(image, script, std::move(flags));
  }
};
INSTANTIATE_TEST_SUITE_P(As, Layers, ::testing::Values(root_user, ordinary_user), user_name);

TEST_P(Layers, OwnersModesAttributesFifosAndLinksSurviveASaveAnExportAndAPull) {
  make_layout("base", {with_hosts_usr});
  write("make.py", R"(
import os, struct
os.mkdir("/d", 0o700); os.chdir("/d"); os.mkfifo("fifo"); open("f", "w").write("x"); os.link("f", "hard"); os.symlink("f", "link")
os.chown(".", 5, 6); os.chown("f", 65535, 7); os.lchown("link", 8, 9); os.chmod("f", 0o4751)
os.setxattr("f", "user.colour", b"gr\0een")
os.setxattr("f", "security.capability", struct.pack("<5I", 0x2000001, 2, 0, 0, 0))
entries = [(1, 7, -1), (4, 0, -1), (8, 5, 4), (16, 5, -1), (32, 0, -1)]
os.setxattr(".", "system.posix_acl_default", struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *e) for e in entries))
for path in ".", "f", "fifo", "link": os.utime(path, (5, 5), follow_symlinks=False))");
  write("look.py", R"(
import os
for path in "/d", *sorted("/d/" + name for name in os.listdir("/d")):
    s = os.lstat(path)
    names = sorted(os.listxattr(path, follow_symlinks=False))
    links = s.st_nlink if path != "/d" else ""
    print(path, oct(s.st_mode), s.st_uid, s.st_gid, links, s.st_mtime, [(n, os.getxattr(path, n)) for n in names]))");
  const Words tools{"--mount", "/usr", "--mount", ".:/opt/test"};
  Words saving = tools;
  saving.insert(saving.end(), {"--save", "saved"});
  const Document made = as_root("oci:base:it", "python3 /opt/test/make.py && python3 /opt/test/look.py", saving);
  ASSERT_THAT(made.out(), AllOf(HasSubstr("/d/hard 0o104751 65535 7 2 5.0 [('security.cap"), HasSubstr("posix_acl")))
      << made;

  for (const char* target : {"oci:exported:it", "docker-archive:exported.tar"}) {
    ASSERT_EQ(stored({"image", "export", "saved", target}).err, "");
    // Skopeo is the judge of the format.
    ASSERT_EQ(outside(formatted("rm -rf copied; skopeo copy -q {} oci:copied:it", target)).err, "");
    for (const char* image : {"saved", "oci:copied:it"})
      EXPECT_EQ(as_root(image, "python3 /opt/test/look.py", tools).out(), made.out()) << image;
  }
}

TEST_P(Layers, SaveChangesNothingOfItsParentAndEachLayerCountsOnce) {
  add_image("base", {"zeros 644 large 3000000\nfile 644 etc/issue x"});
  for (const std::string name : {"a", "b", "c"})
    EXPECT_EQ(as_root("base", "touch /" + name, {"--save", name, "--image-store", "6MiB"})["/error"], "null");
  EXPECT_EQ(as_root("base", "stat -c %h /large; gzip /etc/issue; ls /a /etc/issue.gz").out(), "1\n/etc/issue.gz\n");
  add_image("sibling", {"file 644 other x"});
  EXPECT_EQ(names("image"), "a b base c sibling");
  EXPECT_EQ(count_layers(), 6);
  const Document base(stored({"image", "inspect", "base"}).out);
  const Document child(stored({"image", "inspect", "c"}).out);
  EXPECT_EQ(child["/layers/1"], base["/layers/1"]);
  EXPECT_LT(child.number("/layers/2/bytes"), 65536);
}

TEST_P(Layers, WholeConfigIsKeptAndGivesTheCommand) {
  add_image("app", {"folder 755 srv/v1\nlink 777 current /srv/v1"}, R"({"config": {"Entrypoint": ["sh", "-c"],
      "Cmd": ["echo $0; pwd -P"], "WorkingDir": "/current/app", "Healthcheck": {"Test": ["NONE"]}}})");
  ASSERT_EQ(on("app", "true", {"--save", "saved"}).ending(), "exited 0");
  EXPECT_EQ(stored({"run", "--image", "saved"}).out, "sh\n/srv/v1/app\n");
  EXPECT_EQ(Document(stored({"image", "inspect", "saved"}).out)["/config/config/Healthcheck/Test/0"], "NONE");
  add_image("mute");
  EXPECT_THAT(stored({"run", "--image", "mute"}).err, HasSubstr("argv"));
}

TEST_P(Layers, TmpAndTheHomeAreSeenAndSaved) {
  add_image("base", {"folder 1777 tmp\nfile 644 tmp/given image"});
  ASSERT_EQ(on("base", "cat /tmp/given >~/own; rm /tmp/given; echo 1 >/tmp/new", {"--save", "saved"}).ending(),
            "exited 0");
  EXPECT_EQ(on("saved", "ls /tmp; cat ~/own").out(), "new\nimage");
  EXPECT_EQ(as_root("saved", "ls /tmp; cat /home/job/own").out(), "new\nimage");
}

TEST_P(Layers, ChainOfAnyLengthKeepsItsChanges) {
  Words layers;
  for (int i = 1; i <= 120; ++i)
    layers.push_back(formatted("file 644 d/{} x\nfile 0 d/.wh.{}\nfile 644 all/{} x", i, i - 1, i));
  add_image("deep", layers);
  std::string lines;
  for (int i = 121; i <= 150; ++i)
    lines += formatted(R"({{"argv": ["sh", "-c", "rm /d/*; touch /d/{0} /all/{0}"]}})"
                       "\n",
                       i);
  batch(lines, {"--state", "state", "--image", "deep", "--user", "root", "--save", "deep", "-j", "1"});
  EXPECT_EQ(on("deep", "ls /d; ls /all | wc -l").out(), "150\n150\n");
  EXPECT_LE(count_layers(), 100);
}

TEST_P(Layers, PruneRemovesWhatOnlyAJobHadNeeded) {
  add_image("base");
  Process user = start(words_on("base", "echo started; read line", {"-i"}));
  ASSERT_EQ(user.read_line(), "started");
  EXPECT_EQ(stored({"image", "rm", "base"}).status + stored({"image", "prune"}).status, 0);
  EXPECT_EQ(count_layers(), 1);
  user.finish();
  EXPECT_GT(Document(stored({"image", "prune", "--json"}).out).number("/bytes"), 1'000'000);
  EXPECT_EQ(count_layers() + count_drafts(), 0);
}

TEST_P(Layers, EachPrincipalHasAShareOfTheStore) {
  add_image("base");
  std::string policy;
  for (uid_t uid = 43230; uid < 43233; ++uid)
    policy += formatted("[principals.p{0}]\nuid = {0}\nargv = true\nimages = ['*']\nsave = ['*']\n", uid);
  serve({"--policy", write("policy.toml", policy), "--image-store", "16MiB"});
  for (uid_t uid = 43230; uid < 43233; ++uid) {
    int saved = 0;
    const auto save = [&] {
      const Words words{"run",
                        "--image",
                        "base",
                        "--save",
                        formatted("s{}", saved),
                        "--",
                        "sh",
                        "-c",
                        "head -c 900000 /dev/urandom >f"};
      return client(words, uid).status == 0;
    };
    while (saved < 20 && save()) ++saved;
    EXPECT_THAT(saved, AllOf(::testing::Gt(0), ::testing::Lt(9))) << uid;
  }
}

TEST_P(Layers, FullDiskStopsNoRemovalAndNoStoredImage) {
  make_layout("base", {busybox_layer});
  std::filesystem::create_directory(path("state"));
  const auto small_disk = [] {
    mount_privately("tmpfs", "state", "tmpfs", 0, formatted("size=24m,mode=700,uid={}", user()).c_str());
  };
  const Finished finished = outside(R"(set -e
      fill() { cat /dev/zero >>state/filler 2>/dev/null || true; }
      $ENTOMB image pull --state state oci:base:it base >/dev/null
      id=$($ENTOMB run --state state --json --image base --save saved --cache c:c --collect f -- sh -c 'seq 9999 | tee c/f >f' | cut -d'"' -f6)
      fill; $ENTOMB run --state state --image saved -- sh -c 'wc -l <f'
      fill; $ENTOMB image rm --state state saved
      fill; $ENTOMB cache rm --state state c
      fill; $ENTOMB discard --state state $id >/dev/null
      fill; $ENTOMB image prune --state state >/dev/null
      $ENTOMB image ls --state state --json | wc -l)",
                                    small_disk);
  EXPECT_EQ(finished.out, "9999\n1\n") << finished.err;
}

}  // namespace entomb::test
