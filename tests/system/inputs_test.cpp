#include <sys/stat.h>

#include "core/base/digest.hpp"
#include "tests/support/system_test.hpp"

namespace entomb::test {

SYSTEM_SUITE(Inputs);

TEST_P(Inputs, TextBase64AndFilesLandWhereAsked) {
  write("data.txt", "file\n");
  const auto results = batch(request_line(
      "../run.sh; cat b ../data.txt ../other",
      R"("cwd": "a", "inputs": [)"
      R"({"to": "run.sh", "text": "#!/bin/sh\necho hi\n", "executable": true}, {"to": "a/b", "base64": "YjY0Cg=="},)"
      R"({"path": "data.txt"}, {"path": "data.txt", "to": "/workspace/other"}])"));
  EXPECT_EQ(results.at(0).out(), "hi\nb64\nfile\nfile\n") << results[0];
}

TEST_P(Inputs, FolderKeepsModesTimesAndLinks) {
  ASSERT_EQ(outside(R"(mkdir -p tree/ro/empty; cd tree; echo x >ro/$'odd \n\xff'; echo >run; ln -s /etc/passwd link
      chmod 4751 run; mkfifo fifo; touch -hd @1000000.5 run link ro/* ro; chmod 555 ro)")
                .status,
            0);
  const std::string list = R"(cd tree; find . -mindepth 1 ! -type p -printf '%P %y %m %T@ %l\n' | sort | od -c)";
  const Document result = job(list, {"--input", "tree"});
  EXPECT_EQ(result.out(), outside("chmod u-s tree/run; " + list).out);
  EXPECT_THAT(result["/warnings/0"], HasSubstr("'fifo'"));
}

TEST_P(Inputs, DotFillsTheWorkspaceAndExcludeLeavesOut) {
  for (const char* name : {"a.c", "a.o", "src/b.o", "src/b.c", ".git/HEAD", "build/x", "src/build/y"}) write(name, "");
  EXPECT_EQ(job("find -type f | sort | xargs",
                {"--input", ".", "--exclude", "*.o", "--exclude", ".git", "--exclude", "/build"})
                .out(),
            "./a.c ./src/b.c ./src/build/y\n");
}

TEST_P(Inputs, AreCopies) {
  write("f", "original");
  EXPECT_EQ(job("echo changed >f && cat f", {"--input", "f"}).out(), "changed\n");
  EXPECT_EQ(read("f"), "original");
}

TEST_P(Inputs, DigestIsChecked) {
  const std::string content(300'000, 'x');
  write("f", content);
  const auto with = [](const std::string& source, const std::string& digest) {
    return request_line("echo ran", R"("inputs": [{"to": "f", )" + source + R"(, "digest": ")" + digest + "\"}]");
  };
  const auto results = batch(with(R"("path": "f")", digest_of(content)) + with(R"("path": "f")", digest_of("y")) +
                             with(R"("text": "y")", digest_of("y")) + with(R"("text": "y")", digest_of("z")));
  for (const size_t first : {0, 2}) {
    EXPECT_EQ(results.at(first).out(), "ran\n");
    EXPECT_EQ(results.at(first + 1).ending(), "start_failed digest_mismatch");
    EXPECT_EQ(results.at(first + 1).out(), "");
  }
}

TEST_P(Inputs, NeverPassThroughAnEarlierInputsLink) {
  ASSERT_EQ(outside("mkdir tree; ln -s /tmp tree/link; touch f").status, 0);
  const Document result = job("true", {"--input", "tree", "--input", "f:tree/link/f"});
  EXPECT_EQ(result.ending(), "start_failed input_failed");
  EXPECT_THAT(result.message(), StartsWith("inputs[1]"));
}

TEST_P(Inputs, TooLargeForTheWorkspaceSaysSo) {
  write("f", std::string(4 << 20, 'x'));
  EXPECT_THAT(job("true", {"--input", "f", "--workspace", "1M"}).message(), HasSubstr("raise limits.workspace"));
}

TEST_P(Inputs, FifoIsRefusedWithoutWaiting) {
  ASSERT_EQ(::mkfifo(path("fifo").c_str(), 0666), 0);
  EXPECT_THAT(job("true", {"--input", "fifo"}).message(), HasSubstr("neither a file nor a folder"));
  EXPECT_THAT(job("true", {"--mount", "fifo"}).message(), HasSubstr("neither a file nor a folder"));
}

TEST_P(Inputs, PrivatePathsWork) {
  write("home/private/key", "key\n", 0600);
  write("home/public/tool", "tool\n");
  ::chmod(path("home/private").c_str(), 0700);
  ::chmod(path("home").c_str(), 0700);
  EXPECT_EQ(
      job("cat private/key /opt/public/tool", {"--input", "home/private", "--mount", "home/public:/opt/public"}).out(),
      "key\ntool\n");
}

SYSTEM_SUITE(Mounts);

TEST_P(Mounts, AppearAtTheirHostPathOrTheirTarget) {
  const std::string file = write("d/f", "x");
  write("d/inner/.keep", "");
  const Document result = job("cat " + file + " /opt/d/f /etc/f rel/f ~/.cache/f /opt/d/inner/f; ls " + path(""),
                              {"--mount", "d:/opt/d/inner", "--mount", "d", "--mount", "d:/opt/d", "--mount",
                               "d/f:/etc/f", "--mount", "d:rel", "--mount", "d:/home/job/.cache"});
  EXPECT_EQ(result.out(), "xxxxxxd\n") << result;
}

TEST_P(Mounts, UnreadableSourceIsRefused) {
  write("closed/f", "");
  ::chmod(path("closed").c_str(), 0);
  const Document result = job("true", {"--mount", "closed"});
  EXPECT_EQ(result.ending(), "refused mount_failed");
  EXPECT_THAT(result.message(), HasSubstr("--input"));
}

TEST_P(Mounts, TargetMissingInsideUsrIsRefused) {
  write("d/f", "");
  EXPECT_THAT(job("true", {"--mount", "d:/usr/no-such"}).message(),
              AllOf(StartsWith("mounts[0].to"), HasSubstr("must exist")));
}

TEST_P(Mounts, SandboxBuiltAheadNeverShowsAnotherJobsOrAReplacedSource) {
  write("d/f", "first");
  Process supervisor = start({"batch", "-"});
  const auto ask = [&](const std::string& fields) {
    supervisor.write(request_line("cat /opt/d/f || ls /opt", fields));
    return Document(supervisor.read_line()).out();
  };
  const std::string mounted = R"("mounts": [{"from": "d", "to": "/opt/d"}])";
  for (int i = 0; i < 5; ++i) EXPECT_EQ(ask(mounted), "first");
  EXPECT_EQ(ask(""), "");
  std::filesystem::remove_all(path("d"));
  write("d/f", "second");
  EXPECT_EQ(ask(mounted), "second");
  supervisor.finish();
}

TEST_P(Inputs, FilesThatTheKernelMakesUpArriveWhole) {
  for (const std::string file : {"/proc/version", "/sys/devices/system/cpu/possible"}) {
    const std::string content = outside("cat " + file).out;
    ASSERT_NE(content, "");
    EXPECT_EQ(job("cat f", {"--input", file + ":f"}).out(), content);
  }
}

}  // namespace entomb::test
