#include "core/base/digest.hpp"
#include "core/base/format.hpp"
#include "tests/support/system_test.hpp"

namespace entomb::test {

struct Collecting : SystemTest {
  // "PATH" for each artifact, then "PATH: REASON" for each that was skipped.
  static Words listing(const Document& result) {
    Words lines;
    for (const std::string list : {"/artifacts/", "/skipped/"}) {
      for (int i = 0; result[list + std::to_string(i)] != "(absent)"; ++i) {
        const std::string item = list + std::to_string(i);
        lines.push_back(result[item + "/path"] + (list == "/skipped/" ? ": " + result[item + "/reason"] : ""));
      }
    }
    return lines;
  }
  // How many files are stored in the folder, and how many in the index.
  std::string blobs() {
    const std::string files = outside("cd .local/state/entomb/quarantine && find sha256 intake.* -type f | wc -l").out;
    return files + in_index("SELECT count(bytes) FROM blobs");
  }
  std::string in_index(const std::string& sql) {
    write("query.py", R"(import sqlite3, sys
for row in sqlite3.connect(".local/state/entomb/quarantine/index.db", isolation_level=None).execute(sys.argv[1]):
    print(*row))");
    const Finished finished = outside("python3 query.py \"" + sql + "\"");
    return finished.out + finished.err;
  }
};
INSTANTIATE_TEST_SUITE_P(As, Collecting, ::testing::Values(root_user, ordinary_user), user_name);

TEST_P(Collecting, WhateverTheVerdict) {
  const Document result = job("echo before | tee result.txt; sleep 99", {"--wall", "2s", "--collect", "result.txt"});
  EXPECT_EQ(result.ending() + " " + result.out(), "wall_limit before\n");
  EXPECT_EQ(result["/artifacts/0"], R"({"id":")" + result["/id"] + R"(-0","path":"result.txt","size":7,"digest":")" +
                                        digest_of("before\n") +
                                        R"(","executable":false,"media_type":"text/plain","state":"quarantined"})");
  EXPECT_EQ(outside("ls").out, "");
  EXPECT_EQ(outside("stat -c %a .local/state/entomb{,/quarantine}").out, "700\n700\n");
  EXPECT_EQ(entomb({"adopt", result["/id"], "--to", "out"}).status, 0);
  EXPECT_EQ(read("out/result.txt"), "before\n");
  const Document manifest(entomb({"artifacts", "--json"}).out);
  EXPECT_EQ(manifest["/request_digest"], result["/request_digest"]);
  EXPECT_EQ(manifest["/artifacts/0/state"], "adopted");
}

TEST_P(Collecting, NothingTouchesNoDisk) {
  EXPECT_THAT(listing(job("true", {"--collect", "out/**"})), ElementsAre("out/**: no_match"));
  EXPECT_EQ(outside("ls -A").out, "");
}

TEST_P(Collecting, RegularFilesOnly) {
  write("host/private", "");
  const Document result = job(
      "cp /bin/true out/t; chmod 6755 out/t; ln -s /etc/passwd out/l; ln -s /usr out/m; mkfifo out/p; "
      "truncate -s 1T out/sparse; touch ~/log '~'; " +
          python("import socket; socket.socket(1).bind('out/s')"),
      {"--mount", "host:out/host", "--collect", "out/**", "--collect", "~/l*", "--collect", "?", "--adopt-to", "got"});
  EXPECT_THAT(listing(result),
              ElementsAre("out/t", "~/log", "out/host: mount", "out/l: symlink", "out/m: symlink", "out/p: fifo",
                          "out/s: socket", "out/sparse: too_large", "~: reserved_name"));
  EXPECT_EQ(outside("cd got; find . -type f -printf '%P %m\\n' | sort").out, "_home/log 644\nout/t 755\n");
}

TEST_P(Collecting, HostileTreesAndLimits) {
  EXPECT_THAT(listing(job("mkdir -p a/b; touch a/b/f; chmod 0 a/b/f a/b a .", {"--collect", "**"})),
              ElementsAre("a/b/f"));
  EXPECT_THAT(
      listing(job(python("import os\nfor _ in range(3000): os.mkdir('d'); os.chdir('d')"), {"--collect", "**"})),
      ElementsAre(EndsWith("d/d: too_deep"), "**: no_match"));
  EXPECT_THAT(listing(job("echo 12345 >a; ln a b; touch c d",
                          {"--collect", "*", "--artifacts", "10", "--artifact-files", "2"})),
              ElementsAre("a", "c", "b: too_large", "d: too_many"));
  const Document flood = job("mkfifo $(seq 1500)", {"--collect", "*"});
  EXPECT_THAT(listing(flood), SizeIs(1000));
  EXPECT_THAT(flood["/warnings/0"], StartsWith("500 more"));
}

TEST_P(Collecting, OddNamesSurviveAndNeverReachATerminalRaw) {
  const std::string make = R"(echo x | tee 'a b' $'new\nline' $'\xff\e[2J' $'\xc2\x9b' -- -rf >/dev/null; )";
  const Finished finished =
      entomb(run_words(make + "ln -s x $'l\\e[2J'", {"--collect", "*", "--adopt-to", "got", "--result", "result"}));
  EXPECT_EQ(outside("mkdir want; cd want; " + make + "diff -r . ../got").status, 0);
  EXPECT_EQ(Document(read("result"))["/artifacts/4/path_base64"], "/xtbMko=");
  for (const std::string& shown : {finished.err, read("result"), entomb({"artifacts"}).out}) {
    EXPECT_THAT(shown, AllOf(HasSubstr("[2J"), Not(HasSubstr("\x1b")), Not(HasSubstr("\x9b")), Not(HasSubstr("\xff"))));
  }
}

TEST_P(Collecting, ArtifactFeedsOnlyItsPrincipalsLaterJobs) {
  const std::string id = job("mkdir out; cp /bin/cat out/a; echo data >in", {"--collect", "**", "--as", "ci"})["/id"];
  const std::string fields = R"("stdin": {"job": ")" + id + R"(", "artifact": "in"}, "inputs": [{"job": ")" + id +
                             R"(", "artifact": "out/a"}])";
  EXPECT_EQ(batch(request_line("./a", fields), {"--as", "ci"}).at(0).out(), "data\n");
  const Words flags{"--from-job", id + ":out/a:b", "--as", "ci"};
  EXPECT_EQ(job("./b </dev/null", flags).ending(), "exited 0");
  EXPECT_THAT(job("true", {"--from-job", id + ":out/a", "--as", "other"}).message(), HasSubstr("no files of a job"));
  EXPECT_EQ(entomb({"discard", id, "--as", "other"}).status, 125);
  EXPECT_EQ(entomb({"discard", id}).status, 0);
  EXPECT_THAT(job("true", flags).message(), HasSubstr("discarded"));
  EXPECT_EQ(blobs(), "0\n0\n");
}

TEST_P(Collecting, FolderOfArtifactsFeedsALaterJobThatNamesItsJobAsUsersDo) {
  const std::string id = job("mkdir -p out/sub outer; cp /bin/true out/sub/run; echo a | tee out/a out/a.log >outer/b",
                             {"--collect", "**", "--key", "build", "--state", "state"})["/id"];
  const auto seen = [&](Words flags) {
    flags.insert(flags.end(), {"--state", "state"});
    const Document result =
        job("find . -type f -executable -printf '%P* ' -o -type f -printf '%P ' | xargs -n1 | LC_ALL=C sort | xargs",
            flags);
    return result["/error"] == "null" ? result.out() : result.message();
  };
  EXPECT_EQ(seen({"--from-job", "build:out"}), "out/a out/a.log out/sub/run*\n");
  EXPECT_EQ(seen({"--from-job", id.substr(0, 6) + ":out/sub/:bin"}), "bin/run*\n");
  EXPECT_EQ(seen({"--from-job", "build:out/sub:.", "--from-job", "build:outer/b:."}), "b run*\n");
  EXPECT_EQ(seen({"--from-job", id + ":.", "--exclude", "*.log", "--exclude", "sub"}), "out/a outer/b\n");
  EXPECT_THAT(seen({"--from-job", id + ":ou"}), HasSubstr("has no artifact 'ou'"));
  EXPECT_THAT(seen({"--from-job", id + ":out", "--as", "other"}), HasSubstr("no files of a job"));
  EXPECT_EQ(entomb({"adopt", "--state", "state", "build", "--to", "got"}).status, 0);
  EXPECT_EQ(entomb({"discard", job(": >f", {"--collect", "f"})["/id"].substr(0, 6)}).err, "");
}

TEST_P(Collecting, AdoptIsCarefulAndRepeatable) {
  const std::string id = job("mkdir d; echo a >a; echo f >d/f", {"--collect", "**"})["/id"];
  const auto adopt_after = [&](const std::string& preparation, Words flags = {}) {
    outside("rm -rf to elsewhere; mkdir to elsewhere; " + preparation);
    flags.insert(flags.begin(), {"adopt", id, "--to", "to"});
    const Finished finished = entomb(flags);
    return std::to_string(finished.status) + " " + outside("grep -r '' to elsewhere | sort | xargs").out;
  };
  const std::string done = "0 to/a:a to/d/f:f\n";
  EXPECT_EQ(adopt_after("true"), done);
  EXPECT_EQ(adopt_after("echo a >to/a; mkdir to/d; echo half >to/d/.entomb-partial"), done);
  EXPECT_EQ(adopt_after("mkdir to/d; echo mine >to/d/f"), "125 to/d/f:mine\n");
  EXPECT_EQ(adopt_after("mkdir to/d; echo mine >to/d/f", {"--overwrite"}), done);
  EXPECT_EQ(adopt_after("ln -s ../elsewhere to/d", {"--overwrite"}), "125 \n");
  EXPECT_EQ(adopt_after("ln -s ../elsewhere/a to/a"), "125 \n");
  EXPECT_EQ(adopt_after("ln -s ../elsewhere/a to/a", {"--overwrite"}), done);
  ASSERT_EQ(in_index("UPDATE blobs SET bytes = 'zz'"), "");
  EXPECT_EQ(adopt_after("true"), "125 \n");
  EXPECT_EQ(job("true", {"--from-job", id + ":a"}).ending(), "start_failed digest_mismatch");
  EXPECT_THAT(entomb({"adopt", "../x", "--to", "to"}).err, HasSubstr("no files of a job"));
}

TEST_P(Collecting, FullStoreRefusesNewFilesAndEvictsOnlyExpiredOnes) {
  const auto store = [&](const std::string& fill, const std::string& retention) {
    return job("yes " + fill + " | head -c 600K >f",
               {"--collect", "f", "--store-size", "1M", "--retention", retention});
  };
  const std::string expired = store("old", "0")["/id"];
  const Document kept = store("a", "1h");
  const Document same = store("a", "1h");
  const Document refused = store("b", "1h");
  EXPECT_EQ(kept.ending() + ", " + same.ending() + ", " + refused.ending(), "exited 0, exited 0, exited 0 store_full");
  EXPECT_THAT(listing(refused), ElementsAre("f: store_full"));
  EXPECT_EQ(entomb(run_words("echo >f", {"--collect", "f", "--store-size", "1"})).status, 125);
  EXPECT_EQ(entomb({"adopt", expired, "--to", "x"}).status, 125);
  EXPECT_EQ(entomb({"discard", kept["/id"]}).status, 0);
  EXPECT_EQ(entomb({"adopt", same["/id"], "--to", "x"}).status, 0);
  EXPECT_EQ(blobs(), "1\n0\n");
}

TEST_P(Collecting, FullDiskLeavesNoHalfStoredFile) {
  write("disk/.keep", "");
  const Finished finished = outside(
      "$ENTOMB run --json --waive memory,pids --state disk --collect '*' -- sh -c 'seq 1000 >a; yes | head -c 4M >b'; "
      "find disk -path '*/sha256/*' -printf %s >&2 -o -name 'intake*' -print",
      [] { mount_privately("tmpfs", "disk", "tmpfs", 0, "size=2m,mode=777"); });
  const Document result(finished.out);
  EXPECT_THAT(listing(result), ElementsAre("a", "b: store_failed"));
  EXPECT_THAT(result.message(), HasSubstr("No space left on device"));
  EXPECT_THAT(finished.err, EndsWith("device\n3893"));
}

TEST_P(Collecting, ProcessesShareAStoreAndClearWhatACrashLeft) {
  std::vector<Process> runs;
  runs.reserve(8);
  for (int i = 0; i < 8; ++i)
    runs.push_back(
        start(run_words(formatted("seq 1000 >a; seq {0} 1001 >b; echo same >c; echo {0} >d", i), {"--collect", "*"})));
  for (Process& run : runs) {
    const Finished finished = run.finish();
    EXPECT_EQ(finished.status, 0) << finished.err;
  }
  EXPECT_EQ(blobs(), "9\n9\n");
  outside(
      "cd .local/state/entomb/quarantine; mkdir intake.dead; touch intake.dead/{partial,abc} sha256/abc; ln "
      "sha256/?????* intake.dead");
  job("echo same >a", {"--collect", "a"});
  EXPECT_EQ(blobs(), "9\n9\n");
}

TEST_P(Collecting, SmallFilesComeBackWholeFromTheIndexAndLeaveItWhenDiscarded) {
  const std::string make = R"(for n in 0 1 1024 1025; do yes $'\xff' | tr '\n' '\0' | head -c $n >$n; done)";
  const Document result = job(make, {"--collect", "*"});
  EXPECT_EQ(blobs(), "1\n3\n");
  EXPECT_EQ(entomb({"adopt", result["/id"], "--to", "got"}).status, 0);
  EXPECT_EQ(outside("mkdir made; cd made; " + make + "; diff -r . ../got").status, 0);
  EXPECT_EQ(job("wc -c <1024", {"--from-job", result["/id"] + ":1024"}).out(), "1024\n");
  EXPECT_EQ(entomb({"discard", result["/id"]}).status, 0);
  EXPECT_EQ(blobs(), "0\n0\n");
}

TEST_P(Collecting, AlteredFileIsRefusedAndAGoodCopyReplacesIt) {
  const auto make = [&] { return job("echo good | tee small >same; seq 1000 >large", {"--collect", "*"})["/id"]; };
  const std::string id = make();
  const auto last_line_of = [&](const std::string& name) {
    const Document result =
        batch(request_line("tail -1", formatted(R"("stdin": {{"artifact": "{}", "job": "{}"}})", name, id))).at(0);
    return result.ending() + " " + result.out();
  };
  // The first has the right size.
  for (const auto& [small, large] : {std::pair{"evil!", "seq 1000 | tac"}, {"good and more", "seq 1001"}}) {
    ASSERT_EQ(in_index(formatted("UPDATE blobs SET bytes = '{}' WHERE bytes IS NOT NULL", small)), "");
    ASSERT_EQ(outside(formatted("cd .local/state/entomb/quarantine/sha256; chmod u+w *; {} >*", large)).status, 0);
    EXPECT_EQ(last_line_of("small") + last_line_of("large"), "refused digest_mismatch refused digest_mismatch ");
    make();
    EXPECT_EQ(last_line_of("small") + last_line_of("large"), "exited 0 good\nexited 0 1000\n");
  }
}

}  // namespace entomb::test
