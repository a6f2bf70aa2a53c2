// The users of a sandbox: who they are, and what none of them can reach.

#include "tests/image/image_test.hpp"
#include "tests/server/sandbox_test.hpp"

namespace entomb::test {

struct Users : WithImages<SandboxTest> {
  static constexpr const char* accounts = R"(
copy 644 etc/passwd passwd
copy 644 etc/group group
folder 755:1500:1500 home/app
file 600:1500:1500 home/app/own app's
file 600:1600:1600 others other's
file 644 lib/.keep)";

  void SetUp() override {
    SandboxTest::SetUp();
    write("passwd", "root:x:0:0::/root:/bin/sh\napp:x:1500:1500::/home/app:/bin/sh\nother:x:1600:1600::/:/bin/sh\n");
    write("group", "root:x:0:\napp:x:1500:\nother:x:1600:\nstaff:x:50:other,app\n");
  }
  Finished as(const std::string& who, const std::string& script) {
    return on_box({"exec", "--user", who, "--", "sh", "-c", script});
  }
  // With the host's programs.
  Document with_python(const std::string& who, const std::string& program) {
    return on("tools", "python3 -", {"--user", who, "--mount", "/usr", "--stdin", write("program", program)});
  }
};
INSTANTIATE_TEST_SUITE_P(As, Users, ::testing::Values(root_user, ordinary_user), user_name);

TEST_P(Users, EachHasItsOwnGroupsAndHome) {
  add_image("base", {accounts});
  const std::string look = "echo $(id -u) $(id -G) $USER $HOME; touch /workspace/f ~/f && stat -c %u /workspace/f";
  EXPECT_EQ(on("base", look, {"--user", "app"}).out(), "1500 1500 50 app /home/app\n1500\n");
  EXPECT_THAT(on("base", look, {"--user", "1500:50"}).out(), StartsWith("1500 50 app /home/app\n"));
  EXPECT_THAT(on("base", look, {"--user", "7"}).out(), StartsWith("7 0 "));
  EXPECT_THAT(on("base", "true", {"--user", "absent"}).message(), HasSubstr("the image has no user 'absent'"));
  EXPECT_THAT(on("base", "true", {"--user", "65536"}).message(), HasSubstr("has an id above 65535"));
}

TEST_P(Users, ImagesOwnIsTheDefaultAndAsClosedAsJob) {
  add_image("app", {accounts, "copy 4755 usr/bin/id /bin/busybox"}, R"({"config": {"User": "app"}})");
  const Document result = on("app", R"(whoami; echo $HOME; cat ~/own; echo; touch ~/new && echo wrote; cat /others
      touch /new; grep -E '^(CapEff|NoNewPrivs)' /proc/self/status | cut -f2 | xargs)");
  EXPECT_EQ(result.out(), "app\n/home/app\napp's\nwrote\n0000000000000000 1\n") << result;
  EXPECT_THAT(result.err(), AllOf(HasSubstr("Permission denied"), HasSubstr("Read-only")));
  EXPECT_EQ(on("app", "whoami; cat /home/app/own", {"--user", "job"}).out(), "job\n");
  add_image("rooted", {}, R"({"config": {"User": "0:0"}})");
  EXPECT_EQ(on("rooted", "whoami").out(), "job\n");
}

TEST_P(Users, NoIdInsideReachesInitOrTheHost) {
  make_layout("layout", {"link 777 bin usr/bin\nlink 777 lib usr/lib\nlink 777 lib64 usr/lib64\nfile 644 inside x"});
  ASSERT_EQ(stored({"image", "pull", "oci:layout:it", "tools"}).status, 0);
  const std::string probe = R"(
import ctypes, glob, os, signal
libc = ctypes.CDLL(None)
def works(action, *arguments):
    try: return action(*arguments) != -1
    except OSError: return False
for number in signal.SIGSTOP, signal.SIGKILL: works(os.kill, 1, number)
room = ctypes.create_string_buffer(8)
piece = (ctypes.c_size_t * 2)(ctypes.addressof(room), 8)
print(works(libc.ptrace, 0x4206, 1, 0, 0), works(libc.process_vm_readv, 1, piece, 1, piece, 1, 0))
of_init = [*glob.glob("/sys/fs/.closed/*/*"), *glob.glob("/proc/1/*"), *glob.glob("/proc/1/task/1/*")]
print([path for path in of_init if path.endswith(("/mem", "/environ", "/fd", "/root", "/cwd")) and works(os.open, path, 0)])
print(works(libc.mount, b"x", b"/tmp", b"tmpfs", 0, 0), works(libc.umount2, b"/proc/1", 2), works(libc.unshare, 0x20000))
print([path for path in glob.glob("/sys/fs/cgroup/**", recursive=True) if works(os.open, path, os.O_WRONLY)])
if works(os.chroot, "/tmp"):
    os.chdir("../" * 20)
    os.chroot(".")
print(os.path.exists("/inside"))
)";
  for (const char* who : {"root", "1500"}) {
    const Document result = with_python(who, probe);
    EXPECT_EQ(result.ending() + "\n" + result.out(), "exited 0\nFalse False\n[]\nFalse False False\n[]\nTrue\n")
        << result;
  }
}

// Collecting has more rights than any user inside.
TEST_P(Users, RootCannotLeadTheCollectorToInit) {
  add_image("base");
  for (const char* target : {"/sys/fs/.closed/init", "/sys/fs/.closed", "/proc/1", "/proc/self/fd/3", "/.."}) {
    const Document result = on("base", formatted("cd /; rmdir workspace; ln -s {} workspace", target),
                               {"--user", "root", "--collect", "**/comm", "--collect", "/sys/**/comm"});
    EXPECT_EQ(result.ending() + result["/artifacts"], "exited 0[]") << result;
  }
}

TEST_P(Users, NoOtherUserOfTheHostReachesASetuidFile) {
  add_image("base");
  std::filesystem::create_directory(path("scratch"));
  ASSERT_EQ(::chown(path("scratch").c_str(), user(), user()), 0);
  const std::string plant =
      "cp /bin/sh planted; chown 5 planted; chmod 4777 planted; chmod 777 . /; echo planted; read line; :";
  const auto found_by = [&](uid_t uid) {
    return start_program({"/usr/bin/find", ".", "-perm", "-4000", "-name", "planted"}, {.user = uid}).finish().out;
  };
  for (Words flags : {Words{"--disk", "8MiB", "--save", "saved", "--collect", "planted", "--adopt-to", "got"},
                      Words{"--scratch", "scratch", "--waive", "workspace,files"}}) {
    flags.insert(flags.end(), {"--user", "root", "-i"});
    Process job = start(words_on("base", plant, flags));
    ASSERT_EQ(job.read_line(), "planted");
    EXPECT_NE(found_by(root_user), "");
    EXPECT_EQ(found_by(43299), "");
    EXPECT_EQ(job.finish().status, 0);
    EXPECT_EQ(found_by(43299), "");
  }
  EXPECT_EQ(count_drafts(), 0);
  EXPECT_TRUE(std::filesystem::is_empty(path("scratch")));
}

TEST_P(Users, FilesOfAnyOwnerAndModeAreCollectedFetchedAndDiffed) {
  add_image("base");
  ASSERT_EQ(outside("git init -q repo; cd repo; echo old >file; git add .; "
                    "git -c user.name=a -c user.email=a@b.c commit -qm one")
                .status,
            0);
  serve();
  open({"--image", "base", "--user", "root", "--repo", "repo", "--diff", "--collect", "d/*", "--collect",
        "/testbed/*.xml"});
  ASSERT_EQ(as("root", R"(mkdir d /testbed; echo new | tee file d/f /testbed/report.xml
      chown -R 77:88 . /testbed; chmod 0 d/f d file /testbed)")
                .status,
            0);
  EXPECT_EQ(on_box({"get", "d/f"}).out, "new\n");
  EXPECT_THAT(on_box({"get", "d/f", "--user", "5"}).err, HasSubstr("Permission denied"));
  EXPECT_EQ(close()["/error"], "null");
  EXPECT_EQ(client({"adopt", box, "--to", "got"}).status, 0);
  EXPECT_EQ(read("got/d/f") + read("got/_root/testbed/report.xml"), "new\nnew\n");
  EXPECT_THAT(read("got/changes.patch"), HasSubstr("-old\n+new\n"));
}

TEST_P(Users, CommandCannotReadSignalOrTraceAnotherUsers) {
  add_image("base", {accounts});
  write("answers", "42\n", 0600);
  serve();
  open({"--image", "base", "--user", "root"});
  ASSERT_EQ(as("root", "mkdir -m 700 /tests; chown other /tests").status, 0);
  EXPECT_THAT(on_box({"put", "--user", "app", "answers:/tests/answers"}).err, HasSubstr("Permission denied"));
  EXPECT_EQ(on_box({"put", "--user", "other", "answers:/tests/answers"}).status, 0);
  EXPECT_EQ(as("other", "stat -c %U /tests/answers; exec 3</tests/answers; sleep 999 & echo $! >/tmp/pid").out,
            "other\n");
  const std::string probe = R"(pid=$(cat /tmp/pid); cat /tests/answers /proc/$pid/fd/3; kill -0 $pid && echo signalled
      (exec 3</proc/$pid/mem) && echo traced)";
  EXPECT_EQ(as("app", probe).out, "");
  EXPECT_EQ(as("other", probe).out, "42\n42\nsignalled\ntraced\n");

  open({"--image", "base", "--user", "app"});
  EXPECT_THAT(on_box({"put", "--user", "root", "answers:~/answers"}).err, HasSubstr("write the path in full"));
  open({"--image", "base"});
  EXPECT_THAT(as("root", "id").err, HasSubstr("user"));
}

TEST_P(Users, ImageIsNeitherRunNorExportedWithoutItsRange) {
  add_image("base", {accounts});
  serve({"--single-id"});
  for (const Words& words :
       {Words{"image", "export", "base", "oci:out"}, {"run", "--image", "base", "--user", "root", "--", "sh"}})
    EXPECT_THAT(client(words).err, HasSubstr("a range of ids that Entomb does not have now"));
}

struct WithoutARange : WithImages<ServerTest> {
  WithoutARange() { gives_range_ = false; }
};
INSTANTIATE_TEST_SUITE_P(As, WithoutARange, ::testing::Values(ordinary_user), user_name);

TEST_P(WithoutARange, NothingIsPretendedUnlessThatIsAskedFor) {
  make_layout("base", {busybox_layer, "file 600:5:5 owned x"});
  EXPECT_THAT(stored({"image", "pull", "oci:base:it", "base"}).err, HasSubstr("owners are not kept"));
  const Document honest = on("base", "touch /f; chown 0:0 /f && chown 5 /f", {"--user", "root"});
  EXPECT_EQ(honest.ending(), "exited 1");
  EXPECT_THAT(honest["/warnings/0"], AllOf(HasSubstr("/etc/subuid"), HasSubstr("--waive users")));
  EXPECT_EQ(on("base", "true", {"--user", "5"}).ending(), "refused control_unavailable");

  const Document pretended =
      on("base", "touch /f; chown 5 /f && stat -c %u /f", {"--user", "root", "--waive", "users"});
  EXPECT_EQ(pretended.out() + pretended["/waived"], "0\n[\"users\"]") << pretended;
  EXPECT_THAT(entomb({"doctor"}).out, ::testing::ContainsRegex("users +MISSING.*\n +fix: .*usermod"));
}

}  // namespace entomb::test
