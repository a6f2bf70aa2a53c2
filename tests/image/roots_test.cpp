// What a job on an image sees.

#include "core/text/text.hpp"
#include "tests/image/image_test.hpp"

namespace entomb::test {

IMAGE_SUITE(ImageRoots, root_user, ordinary_user);

TEST_P(ImageRoots, IsReadOnlyAndHasTheJobsUserAndNothingOfTheHost) {
  const std::string digest = add_image("base", {"file 644 etc/own own"});
  const Document result =
      on("base", R"(id -un; grep -c root /etc/passwd; cat /etc/own; echo; hostname -i; echo $PWD $HOME
      for d in / /etc /usr/bin /root /workspace /tmp ~; do touch $d/x 2>/dev/null && echo $d; done
      echo /* /../* /usr/*; wc -c </etc/resolv.conf; cat /sys/fs/.closed/init/comm)");
  EXPECT_EQ(result.out(),
            "job\n1\nown\n127.0.1.1\n/workspace /home/job\n/workspace\n/tmp\n/home/job\n"
            "/bin /dev /etc /home /proc /root /run /sys /tmp /usr /var /workspace "
            "/../bin /../dev /../etc /../home /../proc /../root /../run /../sys /../tmp /../usr /../var /../workspace "
            "/usr/bin\n0\n")
      << result;
  EXPECT_THAT(result.err(), HasSubstr("Permission denied"));
  EXPECT_EQ(result["/image"], digest);
  EXPECT_EQ(on(digest, "cat /etc/own").out(), "own");
}

TEST_P(ImageRoots, RuntimeFoldersAreWritableAndKeepWhatTheImageHasForEachJob) {
  add_image("base", {R"(
folder 2775 run/postgresql
file 644 run/kept kept
file 644 var/tmp/kept too
folder 755 var/lock
link 777 var/run /run)"});
  const std::string script = R"(cat /run/kept /var/tmp/kept; find /run /var /dev/shm -name new
      for d in /var /run /var/run/postgresql /run/lock /var/lock /var/tmp /dev/shm; do touch $d/new && echo $d; done
      echo more >>/run/kept; rm /var/tmp/kept; stat -c %a /run/postgresql /run/lock /var/tmp; ls -A ~)";
  std::string lines;
  for (int i = 0; i < 6; ++i) lines += formatted(R"({{"argv": ["sh", "-c", {}]}})", as_json(script)) + "\n";
  const auto results = batch(lines, {"--state", "state", "--image", "base", "-j", "1"});
  EXPECT_THAT(results, SizeIs(6));
  for (const Document& result : results) {
    EXPECT_EQ(result.out(),
              "kepttoo/run\n/var/run/postgresql\n/run/lock\n/var/lock\n/var/tmp\n/dev/shm\n2775\n1777\n1777\n")
        << result;
  }
}

TEST_P(ImageRoots, RuntimeFoldersCountAsWorkspaceAndTakeMounts) {
  add_image("base", {"folder 1777 run/lock"});
  add_image("filled", {"file 644 run/file x"});
  const std::string fill = "for f in /run/lock/a /var/tmp/b; do head -c 600000 /dev/zero >$f && echo $f; done";
  for (const char* image : {"base", "filled"}) {
    const Document full = on(image, fill, {"--workspace", "1MiB"});
    EXPECT_EQ(full.out() + full["/limits_hit"], "/run/lock/a\n[\"workspace\"]") << full;
    // Before Linux 6.6 an overlay leaves room for one more.
    EXPECT_EQ(on(image, "touch 1 2 3 4 5; ls | head -3 | xargs; ls 5", {"--files", "3"}).out(), "1 2 3\n");
    EXPECT_EQ(on(image, "stat -c %a /run /run/lock /var/tmp").out(), "755\n1777\n1777\n");
  }

  write("data/file", "mounted\n");
  const Words mounts{"--mount", "data:/run/a/b", "--mount", "data/file:/var/tmp/file"};
  EXPECT_EQ(on("base", "touch /run/a/new && cat /run/a/b/file /var/tmp/file", mounts).out(), "mounted\nmounted\n");
}

TEST_P(ImageRoots, LinksInPlaceOfRuntimeFoldersOpenNothing) {
  add_image("sly", {"link 777 run /etc\nlink 777 var/tmp /tmp\nlink 777 var/lock /usr\nfile 644 var/run x"});
  const Document result = on("sly", "for d in /run /var/lock /var/tmp; do touch $d/new && echo $d; done; ls /tmp");
  EXPECT_EQ(result.out(), "/var/tmp\nnew\n") << result;
}

TEST_P(ImageRoots, FilesAndFoldersOfAnOverlayAreOnOneDevice) {
  const std::string made =
      "mkdir -p tree/bin tree/data/a/b; cp /bin/busybox tree/bin/sh; cd tree/data; "
      "for f in f a/f a/b/f; do seq 20000 >$f; done; ln f a/link";
  ASSERT_EQ(outside(made).status, 0);
  const std::string probe =
      "du -xsk . | cut -f1 | sed 's/..$//'; find . -exec stat -c %d {} + | sort -u | wc -l; "
      "find . -xdev -exec stat -c %i {} + | sort -u | wc -l";
  const std::string expected = outside("cd tree/data; " + probe).out;
  ASSERT_EQ(expected, "3\n1\n6\n");  // Hundreds of KiB, devices, and inodes.
  EXPECT_EQ(job("cd data; " + probe, {"--overlay", "tree/data:data"}).out(), expected);
  ASSERT_EQ(stored({"image", "pull", "./tree", "tree"}).status, 0);
  for (const char* user : {"job", "root"})
    EXPECT_EQ(on("tree", "cd /data; " + probe, {"--user", user}).out(), expected) << user;
  EXPECT_EQ(on("tree", "cd /data; seq 20000 >a/b/f; " + probe, {"--user", "root"}).out(), expected);
}

// As in a container. Overlays nest only two deep.
TEST_P(ImageRoots, StateFolderMayBeOnAnOverlay) {
  add_image("stacked", {"file 644 run/kept kept"});
  make_layout("layout", {busybox_layer, "file 644 gone x", "file 644 run/kept kept\nfile 0 .wh.gone"});
  ASSERT_EQ(outside("mv state lower; mkdir state upper work").status, 0);
  const Launch nested{.prepare = [] {
    mount_privately("overlay", "state", "overlay", 0, "lowerdir=lower,upperdir=upper,workdir=work");
  }};
  EXPECT_THAT(on("stacked", "true", {}, nested).message(), HasSubstr("pull it anew"));
  ASSERT_EQ(stored({"image", "pull", "oci:layout:it", "pulled"}, nested).status, 0);
  ASSERT_EQ(on("pulled", "rm /etc/passwd", {"--user", "root", "--save", "base"}, nested)["/error"], "null");
  const std::string script =
      "ls /gone; grep -s root /etc/passwd; touch /run/new && cat /run/kept; stat -c %d /usr /usr/bin/sh | uniq | wc -l";
  for (const char* user : {"job", "root"}) EXPECT_EQ(on("base", script, {"--user", user}, nested).out(), "kept1\n");
  // Such a folder cannot hold an overlay's changes, but serves a job that needs none.
  const Words scratch{"--scratch", "state", "--waive", "workspace,files"};
  EXPECT_EQ(on("base", "touch new && cat /run/kept", scratch, nested).out(), "kept");
}

TEST_P(ImageRoots, EnvAndWorkingDirAreDefaults) {
  add_image("app", {},
            R"({"config": {"Env": ["A=image", "B=x=y", "PATH=/bin:/app", "http_proxy=its"], "WorkingDir": "/app"}})");
  const std::string script = "echo $A $B $PATH $PWD $http_proxy";
  EXPECT_EQ(on("app", script).out(), "image x=y /bin:/app /app its\n");
  EXPECT_EQ(on("app", script, {"--env", "A=own", "--cwd", "/etc", "--allow", "127.0.0.1:9"}).out(),
            "own x=y /bin:/app /etc http://127.0.0.1:888\n");
  EXPECT_EQ(on("app:latest", "pwd", {"--cwd", "."}).out(), "/workspace\n");
  EXPECT_THAT(on("app", "cat f", {"--input", write("f", "")})["/warnings/0"], HasSubstr("WorkingDir, '/app'"));
}

TEST_P(ImageRoots, LayersAreUnpackedWhateverTheyHold) {
  write("outside/victim", "untouched");
  add_image("odd", {formatted(R"(
file 644 gone/file x
file 644 deleted x
file 644 opaque/old x
file 4755 first same
hard 644 second first
device 666 zero
fifo 666 pipe
folder 0 closed
file 0 closed/secret kept
link 777 escape {})",
                              path("outside")),
                    R"(
file 0 .wh.gone
file 0 .wh.deleted
file 0 opaque/.wh..wh..opq
file 644 opaque/new x
file 644 escape/victim changed
file 644 ../../above x)"});
  const Document result = on("odd", R"(cd /; ls -d gone deleted pipe opaque/* above; stat -c '%a %h %F' first closed
      cat second closed/secret; head -c 9 zero | wc -c)",
                             {"--user", "root"});
  EXPECT_EQ(result.out(), "above\nopaque/new\npipe\n4755 2 regular file\n0 2 directory\nsamekept0\n") << result;
  EXPECT_EQ(read("outside/victim"), "untouched");
  EXPECT_THAT(on("odd", "ls /closed").err(), HasSubstr("Permission denied"));
  EXPECT_EQ(stored({"image", "rm", "odd"}).status, 0);
  EXPECT_EQ(count_layers(), 0);
}

TEST_P(ImageRoots, NoLinkOfTheImageMisleadsInit) {
  make_layout("sly", {"copy 755 bin/sh /bin/busybox", R"(
link 777 proc /tmp
link 777 dev /workspace
link 777 sys /tmp
file 644 home x
link 777 workspace /etc
link 777 etc/passwd /proc/self/fd/3
link 777 etc/hosts /dev/zero
fifo 666 etc/group
folder 755 x/y
link 777 to_root /x/..)"});
  write("data/file", "data");
  const Document result = on("oci:sly:it", "cat /etc/passwd /proc/self/comm; ls -A /workspace /home; ls -l /dev/null");
  EXPECT_THAT(result.out(), StartsWith("job:x:1000:1000::/home/job:/bin/sh\ncat\n/home:\njob\n\n/workspace:\ncrw"))
      << result;
  for (const char* target : {"/to_root", "/to_root/proc/1", "/sys/fs"}) {
    EXPECT_THAT(on("oci:sly:it", "true", {"--mount", formatted("data:{}", target)}).message(),
                HasSubstr("the sandbox's own"));
  }
}

TEST_P(ImageRoots, MountsInputsAndCheckoutsWorkWithoutGit) {
  add_image("base", {"file 644 workspace/from_image x"}, R"({"config": {"WorkingDir": "/etc"}})");
  write("data/file", "mounted\n");
  ASSERT_EQ(outside("git init -q repo; cd repo; echo tracked >file; git add .; "
                    "git -c user.name=a -c user.email=a@b.c commit -qm one")
                .status,
            0);
  for (const char* user : {"job", "root"}) {
    const Finished finished = entomb(words_on(
        "base", "ls; cat file input /bin/tool /opt/deep/er/file; echo more >>/srv/file; cat /srv/file; echo new >file",
        {"--user", user, "--repo", "repo", "--input", "data/file:input", "--mount", "data/file:/bin/tool", "--mount",
         "data:/opt/deep/er", "--overlay", "data:/srv", "--diff", "--adopt-to", user}));
    EXPECT_EQ(finished.out, "file\ninput\ntracked\nmounted\nmounted\nmounted\nmounted\nmore\n") << finished.err;
    EXPECT_THAT(read(formatted("{}/changes.patch", user)), HasSubstr("-tracked\n+new\n"));
  }
  EXPECT_EQ(on("base", "ls /workspace", {"--input", "data/file"}).out(), "file\nfrom_image\n");
}

TEST_P(ImageRoots, MuslWithoutAShell) {
  write("hello.c", "#include <stdio.h>\nint main(void) { return puts(\"musl\") < 0; }");
  const Finished built = outside(R"(set -e; m=$(uname -m); mkdir -p root/lib; $m-linux-musl-gcc hello.c -o root/hello
      cp -L /lib/ld-musl-$m.so.1 root/lib; tar -cf layer.tar -C root .)");
  ASSERT_EQ(built.status, 0) << built.err;
  make_layout("musl", {"layer.tar"});
  ASSERT_EQ(outside("skopeo copy -q oci:musl:it docker-archive:saved.tar:musl:1 && gzip -k saved.tar").status, 0);
  for (const char* image :
       {"./root", "root/", "oci:musl:it", "oci:musl", "docker-archive:saved.tar", "docker-archive:saved.tar.gz"}) {
    const Finished finished = entomb({"run", "--state", "state", "--image", image, "--", "/hello"});
    EXPECT_EQ(finished.out + finished.err, "musl\n") << image;
  }
  EXPECT_THAT(on("./root", "true").message(), HasSubstr("'sh' is not on the job's PATH"));
}

TEST_P(ImageRoots, WhatIsNoImageIsRefusedByName) {
  make_layout("foreign", {busybox_layer}, R"({"architecture": "s390x"})");
  make_layout("wordy", {busybox_layer}, formatted(R"({{"config": {{"Env": ["A={}"]}}}})", std::string(70'000, 'x')));
  write("file.tar", "no archive");
  const std::pair<const char*, const char*> cases[] = {
      {"oci:foreign:it", "image: it is an image for linux/s390x, and this host is"},
      {"oci:foreign:other", "other"},
      {"oci:wordy:it", "must be at most 65536 bytes"},
      {"docker-archive:file.tar", "image: "},
      {"./file.tar", "an archive is written docker-archive:FILE"},
      {"./foreign", "an OCI layout oci:PATH:TAG"},
      {"example.org/absent", "is written docker://"},
      {"docker://example.org:1", "must be oci:"},
      {"foreign", "there is no image 'foreign' in the store"},
      {"https://example.org/a", "is written docker://"},
      {"docker://me:hunter2@example.org/a", "with no user"}};
  for (const auto& [image, words] : cases) {
    const Document result = on(image, "echo ran");
    EXPECT_THAT(result.message(), AllOf(HasSubstr(words), Not(HasSubstr("hunter2")))) << image;
    EXPECT_EQ(result.out(), "");
  }
  EXPECT_EQ(count_layers(), 0);
}

TEST_P(ImageRoots, RootHasAPrivateOverlayThatCountsAsWorkspace) {
  add_image("base", {"folder 555 locked"});
  const Document result = on("base", R"(set -e; id -u; echo $USER $HOME; touch /locked/new; rm /etc/passwd
      chown 5:5 /locked/new; ! mknod /tmp/disk b 8 0; stat -c %u /locked/new; ls /tmp
      for d in /dev /sys /proc/sys/kernel; do touch $d/shmmax 2>/dev/null && echo $d; done
      head -c 2000000 /dev/zero >/large)",
                             {"--user", "root", "--workspace", "1MiB"});
  EXPECT_EQ(result.out(), "0\nroot /root\n5\n") << result;
  EXPECT_EQ(result["/limits_hit"], R"(["workspace"])");
  EXPECT_EQ(on("base", "ls /locked; wc -c </etc/passwd", {"--user", "root"}).out(), "25\n");
}

TEST_P(ImageRoots, RootOnTheHostsUsrCanChangeNothing) {
  const Document result =
      job("id -un; chown 1 . && echo given; touch /usr/x /x; echo 1 >/proc/sys/kernel/shmmax", {"--user", "root"});
  EXPECT_EQ(result.out(), "root\ngiven\n");
  EXPECT_THAT(result.err(),
              AllOf(HasSubstr("/usr/x': Read-only"), HasSubstr("'/x': Read-only"), HasSubstr("shmmax: Read-only")));
}

TEST_P(ImageRoots, FolderMayChangeBetweenJobs) {
  ASSERT_EQ(outside("mkdir -p folder/bin; cp /bin/busybox folder/bin/sh").status, 0);
  Process supervisor = start({"batch", "--image", "./folder", "-"});
  for (const std::string text : {"1", "2", "3", "4"}) {
    std::filesystem::rename(write("next", text), path("folder/file"));
    supervisor.write(R"({"argv": ["sh", "-c", "cat /file"]})"
                     "\n");
    EXPECT_EQ(Document(supervisor.read_line()).out(), text);
  }
  supervisor.finish();
}

TEST_P(ImageRoots, JobsOfABatchShareOnePullAndSeeNothingOfEachOther) {
  make_layout("base", {busybox_layer});
  std::string lines;
  for (int i = 0; i < 8; ++i)
    lines += R"({"argv": ["sh", "-c", "ls -A /tmp /var/tmp . | xargs; touch /tmp/x /var/tmp/x y"]})"
             "\n";
  for (const Document& result : batch(lines, {"--state", "state", "--image", "oci:base:it", "-j", "3"}))
    EXPECT_EQ(result.out(), ".: /tmp: /var/tmp:\n") << result;
  EXPECT_EQ(count_layers(), 1);
}

}  // namespace entomb::test
