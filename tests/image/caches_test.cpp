#include "tests/image/image_test.hpp"

namespace entomb::test {

struct Caches : WithImages<ServerTest> {
  static Words with_cache(Words flags = {}, const std::string& cache = "c:/opt/c") {
    flags.insert(flags.end(), {"--state", "state", "--cache", cache});
    return flags;
  }
  std::string look() { return job("cd /opt/c; grep -r . | sort | xargs", with_cache({}, "c:/opt/c:ro")).out(); }
};
INSTANTIATE_TEST_SUITE_P(As, Caches, ::testing::Values(root_user, ordinary_user), user_name);

TEST_P(Caches, ArePublishedOnlyAfterExitZero) {
  EXPECT_EQ(look(), "\n");
  EXPECT_EQ(job("cd /opt/c; mkdir d; echo 1 | tee a b d/e", with_cache()).ending(), "exited 0");
  EXPECT_EQ(job("cd /opt/c; echo 2 >>a; rm b; exit 1", with_cache())["/warnings/0"],
            "the cache 'c' stays as it was: it ended as exited 1");
  EXPECT_EQ(job("cd /opt/c; echo 3 >>a; kill -9 $$", with_cache()).ending(), "signaled SIGKILL");
  EXPECT_THAT(job("touch /opt/c/x", with_cache({}, "c:/opt/c:ro")).err(), HasSubstr("Read-only"));
  EXPECT_EQ(look(), "a:1 b:1 d/e:1\n");
  EXPECT_EQ(job("cd /opt/c; echo 4 >>a; rm b", with_cache())["/warnings"], "[]");
  EXPECT_EQ(look(), "a:1 a:4 d/e:1\n");
  EXPECT_EQ(count_layers(), 2);

  EXPECT_EQ(job("ls /opt/c", with_cache({"--as", "other"})).out(), "");
  EXPECT_EQ(names("cache", {"--as", "other"}) + "/" + names("cache") + "/" + names("image"), "/c/");
  EXPECT_EQ(stored({"cache", "rm", "c"}).status, 0);
  EXPECT_EQ(look(), "\n");
  EXPECT_EQ(count_layers(), 0);
}

TEST_P(Caches, EachJobHasItsOwnViewAndTheLastToEndWins) {
  ASSERT_EQ(job("echo 0 >/opt/c/a", with_cache()).ending(), "exited 0");
  Process slow = start(run_words("cd /opt/c; echo started; read; cat *; echo slow >b", with_cache({"-i"})));
  ASSERT_EQ(slow.read_line(), "started");
  EXPECT_EQ(job("cd /opt/c; echo quick >a; echo quick >c", with_cache()).ending(), "exited 0");
  EXPECT_EQ(look(), "a:quick c:quick\n");
  EXPECT_EQ(slow.finish().out, "0\n");
  EXPECT_EQ(look(), "a:0 b:slow\n");
  EXPECT_EQ(count_layers(), 2);
}

TEST_P(Caches, ConcurrentJobsNeverMixTheirFiles) {
  std::string lines;
  for (int i = 0; i < 12; ++i)
    lines += request_line(formatted("cd /opt/c; cmp -s a b || [ ! -e a ] && echo {} | tee a >b", i));
  for (const Document& result : batch(lines, with_cache({"-j", "4"})))
    EXPECT_EQ(result.ending() + result["/warnings"], "exited 0[]");
  EXPECT_THAT(look(), ::testing::MatchesRegex("a:[0-9]+ b:[0-9]+\n"));
}

TEST_P(Caches, OnePastItsCapStaysAsItWas) {
  const Words flags = with_cache({"--cache-size", "1MiB"});
  ASSERT_EQ(job("head -c 600000 /dev/zero >/opt/c/first", flags)["/warnings"], "[]");
  const Document result = job("head -c 600000 /dev/zero >/opt/c/second", flags);
  EXPECT_EQ(result.ending(), "exited 0");
  EXPECT_EQ(result["/warnings/0"], "the cache 'c' stays as it was: it is larger than 1MiB; raise --cache-size");
  EXPECT_EQ(job("ls /opt/c", flags).out(), "first\n");
}

TEST_P(Caches, JobCannotSwapItsCacheForAnotherFolder) {
  write("data/private", "");
  const Document result = job("echo 1 >a/c/f; chmod 0 a/c; mv a b; mkdir a; ln -s /opt/data a/c",
                              with_cache({"--mount", "data:/opt/data"}, "c:a/c"));
  EXPECT_EQ(result.ending() + result["/warnings"], "exited 0[]");
  EXPECT_EQ(look(), "f:1\n");
}

// A mount on / would let it choose what the helper copies, out of the whole store.
TEST_P(Caches, NoLinkInOneLeadsAMountElsewhere) {
  ASSERT_EQ(job("ln -s / a/link", with_cache({}, "a:a")).ending(), "exited 0");
  for (const char* target : {"b:a/link", "b:a/link/dev"}) {
    const Document result = job("echo ran", with_cache({"--cache", target}, "a:a:ro"));
    EXPECT_EQ(result.ending(), "refused mount_failed");
    EXPECT_THAT(result.message(), HasSubstr("may not pass through a link"));
  }
  // The root's own links lead into it too.
  EXPECT_EQ(job("true", with_cache({"--cache", "b:/var/run/x/link"}, "a:/run/x:ro")).ending(), "refused mount_failed");
  EXPECT_EQ(job("true", with_cache({}, "b:///")).ending(), "refused invalid_request");
  EXPECT_EQ(job("ls /var/tmp/a", with_cache({}, "a:/var/tmp/a:ro")).out(), "link\n");
}

TEST_P(Caches, FilesInOneAreCollected) {
  for (const std::string run : {"1", "2"}) {
    job("echo >out/" + run, with_cache({"--collect", "out/**", "--adopt-to", "got" + run}, "c:out"));
    EXPECT_EQ(read("got" + run + "/out/1") + read("got" + run + "/out/" + run), "\n\n");
  }
}

TEST_P(Caches, HoldNoInputAndNoMountPoint) {
  write("token", "secret\n");
  write("folder/deep/token", "secret\n");
  write("folder/link", "secret\n");
  outside("touch -d @5 folder/link; touch -d @5.25 folder/deep/token");
  const auto in_home = [](Words flags) { return with_cache(std::move(flags), "c:~/.c"); };
  const auto listing = [&] {
    return job("cd ~/.c; find . -mindepth 1 | sort | xargs; cat old link", in_home({})).out();
  };
  ASSERT_EQ(job("cd ~/.c; echo 1 >old; ln -s old link", in_home({})).ending(), "exited 0");
  const std::string digest = stored({"cache", "ls", "--json"}).out.substr(0, 90);

  const Words given = in_home({"--input", "folder:~/.c", "--input", "token:~/.c/old", "--input", "token:~/.c/a/token",
                               "--mount", "token:~/.c/b/token", "--overlay", "folder:~/.c/b/folder"});
  const Document reader = job("cd ~/.c; cat old link a/token b/token deep/token | uniq -c | xargs", given);
  EXPECT_EQ(reader.out() + reader["/warnings"], "5 secret\n[]") << reader;
  EXPECT_EQ(stored({"cache", "ls", "--json"}).out.substr(0, 90), digest) << "a job that wrote nothing has replaced it";

  EXPECT_THAT(job("cd ~/.c; echo more >>a/token; touch a/lost", given)["/warnings/0"],
              StartsWith("the cache 'c' stays as it was: the job has rewritten or moved its input a/token there"));
  EXPECT_EQ(job("cd ~/.c; touch a/own", given)["/warnings"], "[]");
  EXPECT_EQ(listing(), "./a ./a/own ./link ./old\n1\n1\n");
  EXPECT_EQ(job("cd ~/.c; rm -r a; mkdir a", given)["/warnings"], "[]");
  EXPECT_EQ(listing(), "./a ./link ./old\n1\n1\n");
}

TEST_P(Caches, InputThatIsRewrittenOrMovedLeavesTheCacheAsItWas) {
  write("token", "secret\n");
  ASSERT_EQ(job("mkdir /workspace/c/old", with_cache({}, "c:c")).ending(), "exited 0");
  const auto warnings = [&](const std::string& script, Words flags = {}) {
    flags.insert(flags.end(), {"--input", "token:c/new/token", "--input", "token:c/old/token"});
    return job("cd c; " + script + "; echo 1 >own", with_cache(flags, "c:c"))["/warnings"];
  };
  // The cache has `old` already, so mv has to copy that folder.
  for (const char* script : {"mv new/token x; echo >>x", "mv new x", "mv old x", "sed -i s/s/S/ new/token",
                             "ln new/token x", "ln -sf x new/token"})
    EXPECT_THAT(warnings(script), HasSubstr("stays as it was: the job has rewritten or moved its input")) << script;
  EXPECT_THAT(warnings("mv b x", {"--mount", "token:c/b/mounted"}), HasSubstr("moved its input b/mounted there"));
  EXPECT_EQ(look(), "\n");

  // On a disk, `own` can get the inode that the token had.
  const Words on_disk{"--scratch", ".", "--waive", "workspace,files"};
  EXPECT_EQ(warnings("chmod 600 old/token; sleep 0.02; rm new/token", on_disk), "[]");
  EXPECT_EQ(look(), "own:1\n");
}

TEST_P(Caches, InlineInputIsLikeAnyOther) {
  const auto warnings = [&](const std::string& script) {
    const std::string line = request_line(script, R"("inputs": [{"text": "secret\n", "to": "c/token"}])");
    return batch(line, with_cache({}, "c:c")).at(0)["/warnings"];
  };
  EXPECT_THAT(warnings("echo public >c/token"), HasSubstr("the job has rewritten or moved its input token there"));
  EXPECT_EQ(warnings("echo 1 >c/own"), "[]");
  EXPECT_EQ(look(), "own:1\n");
}

TEST_P(Caches, InputOfAnyNameAndAgeIsRecognised) {
  outside(R"sh(mkdir odd; cd odd; touch -- - "$(printf 'a\nb')" ' c '; touch -d @-1.25 d; ln -s d e; mkdir f)sh");
  EXPECT_EQ(job("echo 1 >c/own", with_cache({"--input", "odd:c"}, "c:c"))["/warnings"], "[]");
  EXPECT_EQ(job("ls -A c", with_cache({}, "c:c")).out(), "own\n");
}

TEST_P(Caches, WriterThatAJobLeavesBehindSpoilsOnlyItsOwnCache) {
  const Words both = with_cache({"--cache", "d:/opt/d"});
  const Document result =
      job("echo 1 >/opt/d/f; mkfifo p; (echo half; echo >p; exec sleep 999) >/opt/c/f & read <p", both);
  EXPECT_EQ(result.ending() + result["/warnings"],
            R"(exited 0["the cache 'c' stays as it was: a background process was stopped while it had '/opt/c/f' open )"
            R"(for writing; wait for such processes, or have them exit 0 on SIGTERM"])");
  EXPECT_EQ(job("grep -r . /opt/c /opt/d", both).out(), "/opt/d/f:1\n");
}

TEST_P(Caches, HoldNoFileOfTheCheckout) {
  ASSERT_EQ(outside("git init -q r; cd r; mkdir out; echo 1 >out/theirs; git add .; "
                    "git -c user.name=t -c user.email=t@t commit -qm first")
                .status,
            0);
  EXPECT_EQ(job("cp out/theirs out/own", with_cache({"--repo", "r"}, "c:out")).ending(), "exited 0");
  EXPECT_EQ(look(), "own:1\n");
}

TEST_P(Caches, HomeIsRootsOwnInAnImage) {
  add_image("base");
  EXPECT_EQ(on("base", "echo 1 >~/.cache/f", {"--user", "0", "--cache", "c:~/.cache"}).ending(), "exited 0");
  EXPECT_EQ(look(), "f:1\n");
  const Words in_it{"--user", "0", "--cache", "c:~/.cache", "--input", write("token", "") + ":~/.cache/token"};
  EXPECT_EQ(on("base", "true", in_it).ending(), "refused invalid_request");
  for (const char* slip : {"c:ro", "c:ro:/c", "c:/c:readonly", "c"})
    EXPECT_THAT(entomb(run_words("true", with_cache({}, slip))).err, HasSubstr("write NAME:PATH"));
}

TEST_P(Caches, SecondGoBuildCompilesNothing) {
  write("app/go.mod", "module app\n");
  write("app/main.go", "package main\nfunc main() {}\n");
  const auto count_compiled = [&] {
    const Document result = job("cd app; go build -x -o /dev/null . 2>&1 | grep -c '/compile '",
                                with_cache({"--input", "app"}, "go:~/.cache/go-build"));
    return std::stoi(result.out());
  };
  EXPECT_GT(count_compiled(), 0);
  EXPECT_EQ(count_compiled(), 0);
}

TEST_P(Caches, JobThatOnlyOpensALockFileUndoesNoUpdate) {
  ASSERT_EQ(job("cd /opt/c; echo old >data; touch lock", with_cache()).ending(), "exited 0");
  Process slow = start(run_words("cd /opt/c; exec 3>>lock 4>other.lock; echo started; read; :", with_cache({"-i"})));
  ASSERT_EQ(slow.read_line(), "started");
  EXPECT_EQ(job("echo new >/opt/c/data", with_cache()).ending(), "exited 0");
  EXPECT_EQ(slow.finish().status, 0);
  EXPECT_EQ(look(), "data:new\n");
}

TEST_P(Caches, OneThatIsRemovedWhileAJobHasItStaysAway) {
  ASSERT_EQ(job("echo poison >/opt/c/old", with_cache()).ending(), "exited 0");
  Process slow = start(run_words("echo started; read; echo slow >/opt/c/new", with_cache({"-i"})));
  ASSERT_EQ(slow.read_line(), "started");
  EXPECT_EQ(stored({"cache", "rm", "c"}).status, 0);
  EXPECT_EQ(job("echo fresh >/opt/c/file", with_cache())["/warnings"], "[]");
  EXPECT_THAT(slow.finish().err, HasSubstr("it was removed meanwhile"));
  EXPECT_EQ(look(), "file:fresh\n");
}

TEST_P(Caches, EmptyFilesCountAndManyUpdatesStayShallow) {
  const Words flags = with_cache({"--cache-size", "1MiB"});
  EXPECT_THAT(job("touch /opt/c/{1..300}", flags)["/warnings/0"], HasSubstr("it is larger than 1MiB"));
  std::string lines;
  for (int i = 1; i <= 30; ++i)
    lines += request_line(formatted("cd /opt/c; rm -f {}; echo x >{}; echo >>all", i - 1, i));
  for (const Document& result : batch(lines, with_cache({"-j", "1"}))) EXPECT_EQ(result["/warnings"], "[]");
  EXPECT_EQ(job("cd /opt/c; ls; wc -l <all", flags).out(), "30\nall\n30\n");
  EXPECT_LE(count_layers(), 12);
}

TEST_P(Caches, PrivateAndSharedOnesAreNeverStored) {
  constexpr uid_t trunk = 43230;
  constexpr uid_t pulls = 43231;
  serve({"--policy", write("policy.toml", R"([principals.trunk]
uid = 43230
argv = true
caches = ["*"]
share_caches = { deps = ["pulls"] }
[principals.pulls]
uid = 43231
argv = true
)")});
  const auto run = [&](uid_t uid, const std::string& cache, const std::string& script) {
    return Document(client(run_words(script, {"--json", "--cache", cache}), uid).out);
  };
  for (const char* cache : {"deps:c", "secrets:c"})
    ASSERT_EQ(run(trunk, cache, "echo trusted >c/f").ending(), "exited 0");
  const std::string poison = "cat c/f; echo poison >c/f; cat c/f";
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(run(pulls, "trunk/deps:c", poison).out(), "trusted\npoison\n");
    EXPECT_EQ(run(trunk, "deps:c:private", poison).out(), "trusted\npoison\n");
  }
  EXPECT_EQ(run(pulls, "trunk/secrets:c", "cat c/f").ending(), "refused denied");
  EXPECT_EQ(names("cache", {"--as", "pulls"}), "");
}

}  // namespace entomb::test
