#include <sys/mount.h>

#include <csignal>

#include "tests/support/system_test.hpp"

namespace entomb::test {

// The repository "src" has v1 and a later commit on main, and a branch with a secret.
struct Repositories : SystemTest {
  void SetUp() override {
    SystemTest::SetUp();
    write(".gitconfig",
          "[user]\nname = t\nemail = t@t\n[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n");
    shell(R"(git init -q src; cd src; mkdir dir; echo one >dir/f; echo '*.o' >.gitignore; git add .; git commit -qm one
             git tag -a v1 -m v1; git checkout -qb other; echo secret >s; git add .; git commit -qm other
             git checkout -q main; echo two >dir/f; git commit -qam two; chmod 700 .)");
  }
  std::string shell(const std::string& script) {
    const Finished finished = outside("set -e; " + script);
    EXPECT_EQ(finished.status, 0) << finished.err;
    return finished.out;
  }
  std::string source_state() { return shell("find src -printf '%p %s %m %T@\\n' | sort"); }
};
INSTANTIATE_TEST_SUITE_P(As, Repositories, ::testing::Values(root_user, ordinary_user), user_name);

TEST_P(Repositories, IsCleanWritableAndLeavesTheSourceAlone) {
  const std::string before = source_state();
  const Document result =
      job(R"(set -e; git status --porcelain; git diff-index HEAD; git branch --show-current; git describe | cut -c-4
      git mv dir moved; git commit -qm three; git log --format=%s | xargs; git fsck)",
          {"--repo", "src"});
  EXPECT_EQ(result.out(), "main\nv1-1\nthree two one\n") << result;
  EXPECT_EQ(result.ending(), "exited 0");
  EXPECT_EQ(result["/warnings"], "[]");
  EXPECT_EQ(source_state(), before);
  EXPECT_EQ(result["/commit"] + "\n", shell("git -C src rev-parse HEAD"));
}

TEST_P(Repositories, CacheOverTheCommitsFilesHidesNothingInSilence) {
  EXPECT_THAT(job("echo 3 >dir/f", {"--repo", "src", "--diff", "--cache", "v:dir"})["/warnings"],
              HasSubstr("the patch leaves out the commit's files in dir"));
  EXPECT_THAT(job("true", {"--repo", "src", "--repo-overlay", "--cache", "v:dir"}).message(),
              HasSubstr("the cache 'v' would hide the commit's 'dir'"));
  const Document elsewhere = job("git status -s", {"--repo", "src", "--repo-overlay", "--diff", "--cache", "w:new"});
  EXPECT_EQ(elsewhere.ending() + elsewhere.out() + elsewhere["/warnings"], "exited 0[]") << elsewhere;
}

TEST_P(Repositories, TakesBranchesTagsAndCommits) {
  const std::string first = shell("git -C src rev-parse v1^{commit}").substr(0, 40);
  for (const std::string& ref : {std::string("v1"), first, first.substr(0, 8), std::string("main~1")}) {
    const Document result = job("cat dir/f; git branch --show-current; git describe", {"--repo", "src", "--ref", ref});
    EXPECT_EQ(result.out(), "one\nv1\n") << result;
    EXPECT_EQ(result["/commit"], first);
  }
  EXPECT_EQ(job("cat s", {"--repo", "src", "--ref", "other"}).out(), "secret\n");
  EXPECT_EQ(job("git log --format=%s", {"--repo", "src", "--depth", "1"}).out(), "two\n");
  for (const char* ref : {"nope", "--upload-pack=x", "$(true)", "HEAD:dir"}) {
    const Document result = job("true", {"--repo", "src", std::string("--ref=") + ref});
    EXPECT_EQ(result.ending(), "start_failed repo_failed");
    EXPECT_THAT(result.message(), HasSubstr(std::string("no branch, tag or commit '") + ref));
  }
  EXPECT_THAT(job("true", {"--repo", "src/dir"}).message(), HasSubstr("not the top folder"));
}

TEST_P(Repositories, TakesEveryKindOfLocalRepository) {
  shell(R"(git clone -q --bare src bare; git -C src worktree add -q ../linked other; git clone -q --shared src 'sha red'
           git clone -q --depth 1 file://$PWD/src shallow; git init -q --object-format=sha256 new; cp -r src/dir new
           git -C new add .; git -C new commit -qm x)");
  for (const std::string& url : Words{"bare", "src/.git", "sha red", "shallow", "new", "file://" + path("src")}) {
    const Document result = job("cat dir/f; git fsck", {"--repo", url});
    EXPECT_EQ(result.ending() + result.out(), "exited 0two\n") << url << result;
  }
  EXPECT_EQ(job("git branch --show-current", {"--repo", "linked"}).out(), "other\n");
}

TEST_P(Repositories, RefIsReadAsGitReadsIt) {
  shell(R"(git clone -q src clone; cd clone; git remote add fork ../src; git fetch -q fork main:refs/remotes/fork/base
           git update-ref refs/remotes/fork/main v1^{}; git config push.default current; git config remote.pushDefault fork
           git commit -qm gone --allow-empty; git reset -q --hard @~; git commit -qm ahead --allow-empty
           git checkout -q other; git checkout -q main; git fetch -q origin other
           git worktree add -q -b side --track ../linked origin/other; cd ../linked
           git commit -qm side --allow-empty; git fetch -q origin main; git update-ref refs/worktree/mark v1^{})");
  const std::pair<std::string, Words> refs[] = {
      {"clone",
       {"FETCH_HEAD", "ORIG_HEAD", "@{u}", "other@{upstream}~", "@{push}", "@{-1}", "HEAD@{4}", "main@{1}", "@",
        ":/^two", "worktrees/linked/HEAD"}},
      {"linked", {"FETCH_HEAD", "@{u}", "HEAD@{1}", "main-worktree/HEAD", "refs/worktree/mark"}}};
  for (const auto& [repo, names] : refs) {
    for (const std::string& ref : names) {
      const Document result = job("git rev-parse HEAD", {"--repo", repo, "--ref", ref});
      EXPECT_EQ(result.out(), shell("git -C " + repo + " rev-parse '" + ref + "'")) << repo << " " << ref << result;
    }
  }
  EXPECT_EQ(job("git branch --show-current", {"--repo", "clone", "--ref", "@{-1}"}).out(), "other\n");
  for (const char* ref : {"@{u}", "MERGE_HEAD", "^main", ":/nothing", "HEAD@{99}"})
    EXPECT_THAT(job("true", {"--repo", "src", "--ref", ref}).message(), HasSubstr("no branch, tag or commit")) << ref;
}

TEST_P(Repositories, FolderCannotPointAtAnotherRepository) {
  shell(R"(mkdir file link; echo 'gitdir: ../src/.git' >file/.git; ln -s ../src/.git link/.git
           git init -q common; echo ../../src/.git >common/.git/commondir
           git init -q alternate; cd alternate/.git; printf '%s\n' ~/src ~/src/.git/objects >objects/info/alternates
           rm -r refs; ln -s ../../src/.git/refs refs)");
  for (const std::string repo : {"file", "link", "common", "alternate"}) {
    EXPECT_EQ(shell("git -C " + repo + " show HEAD:dir/f"), "two\n") << "git itself follows " << repo;
    EXPECT_EQ(job("cat dir/f", {"--repo", repo}).ending(), "start_failed repo_failed") << repo;
  }
  shell("git init -q app; git -C app submodule add -q ../src 'my #1'");
  EXPECT_EQ(job("cat dir/f", {"--repo", "app/my #1"}).out(), "two\n");
}

TEST_P(Repositories, NothingOfTheSourcesConfigRunsOrArrives) {
  // Each of these would fail the checkout, or change what it gives, if it ran.
  shell(R"(cd src; git remote add origin https://user:hunter2@localhost/x; echo '* filter=evil' >.git/info/attributes
           for key in core.fsmonitor uploadpack.packObjectsHook core.alternateRefsCommand filter.evil.smudge filter.evil.clean
           do git config $key 'echo RAN; exit 1 #'; done)");
  const Document result =
      job(R"(cat dir/f; git remote; git for-each-ref --format='%(refname)'; grep -rlE 'hunter2|RAN|/source' .
      git cat-file --batch-all-objects --batch | grep -ac secret)",
          {"--repo", "src", "--ref", "@{-2}"});
  EXPECT_EQ(result.out(), "two\nrefs/heads/main\nrefs/tags/v1\n0\n") << result;
}

TEST_P(Repositories, SaysWhatTheJobWillNotSee) {
  shell("touch src/ignored.o");
  EXPECT_EQ(job("true", {"--repo", "src"})["/warnings"], "[]");
  shell("echo edited >src/dir/f");
  const Finished dirty = entomb(run_words("cat dir/f", {"--repo", "src"}));
  EXPECT_EQ(dirty.out, "two\n");
  EXPECT_THAT(dirty.err, AllOf(HasSubstr("uncommitted changes"), HasSubstr("--input .")));
  EXPECT_EQ(job("true", {"--repo", "src", "--ref", "v1"})["/warnings"], "[]");
  const std::string like_an_id = shell("cd src; name=$(git rev-parse HEAD | cut -c-2); git branch $name; printf $name");
  EXPECT_THAT(job("true", {"--repo", "src", "--ref", like_an_id})["/warnings"], HasSubstr("uncommitted changes"));
  shell("cd src; echo '*.bin filter=lfs' >.gitattributes; git add .; git commit -qm lfs");
  EXPECT_THAT(job("true", {"--repo", "src"})["/warnings"], HasSubstr("LFS"));
}

TEST_P(Repositories, SubmodulesAreAnOption) {
  shell(
      R"(git clone -q src lib; git -C lib submodule add -q ../src deep; git -C lib commit -qm deep; git clone -q src app; cd app
           git submodule add -q ../lib 'my lib'; git commit -qm lib; git submodule update -q --init --recursive; git clone -q . ../bare)");
  const Document with = job("cat 'my lib/deep/dir/f'; git status --porcelain; git submodule status | cut -c1",
                            {"--repo", "app", "--submodules"});
  EXPECT_EQ(with.out(), "two\n \n") << with;
  EXPECT_THAT(job("true", {"--repo", "app"})["/warnings"], HasSubstr("--submodules"));
  EXPECT_THAT(job("true", {"--repo", "bare", "--submodules"}).message(), HasSubstr("git submodule update"));
}

TEST_P(Repositories, JobsShareAFetchButNoEdits) {
  for (const std::string overlay : {"false", "true"}) {
    const std::string repo = R"("repo": {"url": "src", "overlay": )" + overlay + "}";
    // A file's time is that of the fetch.
    const std::string look = "cat dir/f; stat -c %y .gitignore; ";
    Process supervisor = start({"batch", "-j", "2", "-"});
    supervisor.write(request_line(look + "echo edited >dir/f; rm -rf .git; exec sleep 999", repo));
    ASSERT_TRUE(eventually([&] { return !cgroup().named("sleep").empty(); }));
    supervisor.write(request_line(look + "git status --porcelain", repo));
    const Document second(supervisor.read_line());
    EXPECT_EQ(second.ending(), "exited 0");
    EXPECT_THAT(second.out(), StartsWith("two\n"));
    supervisor.signal(SIGINT);
    EXPECT_EQ(Document(supervisor.finish().out).out(), second.out());
  }
}

TEST_P(Repositories, CacheFollowsTheSourceAndIsBounded) {
  Process supervisor = start({"batch", "-"});
  const auto describe = [&] {
    supervisor.write(request_line("git describe --abbrev=0; cat dir/f", R"("repo": {"url": "src"})"));
    return Document(supervisor.read_line()).out();
  };
  EXPECT_EQ(describe(), "v1\ntwo\n");
  shell("git -C src tag -a v2 -m v2");
  EXPECT_EQ(describe(), "v2\ntwo\n");
  shell("cd src; echo three >dir/f; git commit -qam three");
  EXPECT_EQ(describe(), "v2\nthree\n");
  supervisor.finish();
  const std::string line = request_line("stat -c %y dir/f", R"("repo": {"url": "src"})");
  const auto results = batch(line + line, {"-j", "1", "--checkout-cache", "1K"});
  EXPECT_NE(results.at(0).out(), results.at(1).out());
}

TEST_P(Repositories, CanBeCancelledAndIsBounded) {
  shell("cd src; head -c 2M /dev/urandom >big; git add .; git commit -qm big");
  EXPECT_THAT(job("true", {"--repo", "src", "--workspace", "1M"}).message(), HasSubstr("raise limits.workspace"));
  shell("mkfifo src/.git/packed-refs");
  Process supervisor = start(run_words("true", {"--repo", "src", "--json"}));
  ASSERT_TRUE(eventually([&] { return !cgroup().named("git").empty(); }));
  supervisor.signal(SIGINT);
  EXPECT_EQ(Document(supervisor.finish().out).ending(), "cancelled");
}

TEST_P(Repositories, DiffAppliesWhateverTheJobDidToGit) {
  write("tools/t", "");
  const std::string edit =
      R"(echo changed >dir/f; printf '\0\377' >$'new\nfile'; chmod +x .gitignore; ln -s /etc/passwd link; )";
  const std::string list = "git add -A; git ls-files --stage";
  for (const std::string mode : {"--diff", "--repo-overlay"}) {
    const Finished finished = entomb(
        run_words(edit + "touch x.o; git commit -qam mine; echo '[' >.git/config; exit 3",
                  {"--repo", "src", "--diff", mode, "--mount", "tools:tools", "--adopt-to", "out", "--overwrite"}));
    EXPECT_EQ(finished.status, 3) << finished.err;
    EXPECT_EQ(shell("rm -rf a; git clone -q src a; cd a; git apply ../out/changes.patch; " + list),
              shell("rm -rf b; git clone -q src b; cd b; " + edit + list));
  }
  EXPECT_EQ(job("true", {"--repo", "src", "--diff"})["/artifacts/0/size"], "0");
}

TEST_P(Repositories, DiffHasTheChangesInSubmodulesAndNestedRepositories) {
  shell(
      R"(git clone -q src lib; git -C lib submodule add -q ../src deep; git -C lib commit -qm deep; git clone -q src app
           cd app; git submodule add -q ../lib 'my lib'; git commit -qm lib; git submodule update -q --init --recursive)");
  const auto diff = [&](const std::string& script, Words flags) {
    flags.insert(flags.end(), {"--repo", "app", "--diff", "--adopt-to", "out", "--overwrite"});
    const Document result = job(script, flags);
    EXPECT_EQ(result.ending(), "exited 0") << result;
    return read("out/changes.patch");
  };
  EXPECT_EQ(diff("true", {}) + diff("true", {"--submodules"}), "");
  EXPECT_EQ(diff("for bare in a a/b; do git clone -q --no-checkout . $bare; done", {}), "");
  diff(R"(set -e; git clone -q --depth 1 file://$PWD/'my lib/deep' cloned; cd 'my lib'; mv dir/f moved
          echo edited >deep/dir/f; echo ignored >a.o)",
       {"--submodules"});
  EXPECT_EQ(shell("cd app; git apply ../out/changes.patch; cat cloned/dir/f; cd 'my lib'; cat moved deep/dir/f; ls"),
            "two\ntwo\nedited\ndeep\nmoved\n");
  // As `cargo new` leaves them, these have no commit. One takes the place of a file.
  const std::string patch =
      diff("rm dir/f; for new in dir/f new new/inner; do git init -q $new; echo 1 >$new/a; done", {});
  EXPECT_THAT(patch, AllOf(HasSubstr("+++ b/dir/f/a"), HasSubstr("+++ b/new/a"), HasSubstr("+++ b/new/inner/a")));
}

TEST_P(Repositories, WorksInAScratchFolder) {
  shell("mkdir disk");
  const Document result = job("echo x >new; git status --porcelain",
                              {"--repo", "src", "--diff", "--scratch", "disk", "--waive", "workspace,files"});
  EXPECT_EQ(result.out(), "?? new\n") << result;
  EXPECT_GT(result.number("/artifacts/0/size"), 0);
  EXPECT_EQ(shell("ls -A disk"), "");
}

TEST_P(Repositories, FileUrlIsReadAsGitReadsIt) {
  shell("git clone -q src 'a b%'");
  for (const std::string& url : {"file://" + path("a%20b%"), "file://localhost" + path("a b%25")}) {
    EXPECT_EQ(job("cat dir/f", {"--repo", url}).out(), "two\n") << url;
  }
}

TEST_P(Repositories, PartialCloneGivesWhatItHasOrNamesTheCause) {
  shell("git -C src config uploadpack.allowFilter true");
  for (const std::string filter : {"blob:none", "tree:0"}) {
    shell("rm -rf partial; git clone -q --filter=" + filter + " file://$PWD/src partial");
    const Document result =
        job("cat dir/f; git status --porcelain; git log --format=%s; git fsck", {"--repo", "partial"});
    EXPECT_EQ(result.ending() + result.out(), "exited 0two\ntwo\n") << result;
    EXPECT_THAT(result["/warnings"], HasSubstr("partial clone"));
    EXPECT_THAT(job("true", {"--repo", "partial", "--ref", "v1"}).message(),
                HasSubstr("partial clone that lacks files"));
  }
  shell("mv partial 'p[1]'; git clone -q --shared 'p[1]' shared");
  for (const char* source : {"p[1]", "shared"})
    EXPECT_EQ(job("cat dir/f", {"--repo", source}).out(), "two\n") << source;
  const std::string no_room = job("true", {"--repo", "p[1]", "--workspace", "16KiB"}).message();
  EXPECT_THAT(no_room, HasSubstr("limits.workspace"));
  EXPECT_THAT(no_room, Not(HasSubstr("lacks files")));
}

TEST_P(Repositories, LinkedWorkTreeOfAReftableRepositoryGivesItsOwnHead) {
  // Where the host's git is too old to know reftables, ./dev installs a newer one for this test.
  const bool too_old = outside("git init -q --ref-format=reftable probe").status != 0;
  const char* const newer = ENTOMB_SOURCE_DIR "/build/git";
  if (too_old && !std::filesystem::exists(newer)) GTEST_SKIP() << "needs git 2.45, or micromamba for ./dev to get it";
  const Launch with_git{.prepare = [&] {
    if (too_old) mount_privately(newer, "/usr/local", nullptr, MS_BIND, nullptr);
  }};
  const Finished made = outside(
      "PATH=/usr/local/bin:$PATH; git clone -q --ref-format=reftable src table && git -C table worktree add -q "
      "../linked other",
      with_git.prepare);
  ASSERT_EQ(made.status, 0) << made.err;
  const std::string look = "git branch --show-current; git log -1 --format=%s";
  const Document linked = job(look, {"--repo", "linked"}, with_git);
  EXPECT_EQ(linked.out() + linked["/warnings"], "other\nother\n[]") << linked;
  EXPECT_EQ(job(look, {"--repo", "table"}, with_git).out(), "main\ntwo\n");
  write("linked/s", "edited\n");
  EXPECT_THAT(job(look, {"--repo", "linked"}, with_git)["/warnings"], HasSubstr("uncommitted changes"));
  if (too_old) {
    EXPECT_THAT(job("true", {"--repo", "linked"}).message(), HasSubstr("takes git 2.45 or newer"));
  }
}

TEST_P(Repositories, CachedCheckoutDoesNotOutliveItsLauncher) {
  Process supervisor = start({"batch", "--state", "state", "-"});
  const auto run = [&] {
    supervisor.write(
        request_line("cat dir/f; echo x >new", R"("repo": {"url": "src", "overlay": true}, "diff": true)"));
    const Document result(supervisor.read_line());
    EXPECT_EQ(result.ending() + result.out() + result["/artifacts/0/path"], "exited 0two\nchanges.patch") << result;
  };
  run();
  const pid_t launcher = cgroup().named("entomb-launcher").at(0);
  const pid_t keeper = cgroup().named("entomb-keeper").at(0);
  ::kill(launcher, SIGKILL);
  ASSERT_TRUE(eventually([&] { return ::kill(keeper, 0) < 0; }));
  run();
  supervisor.finish();
}

TEST_P(Repositories, CacheCountsEmptyFilesAndEachPrincipalHasAShare) {
  shell("cd src; git checkout -qb many; touch {1..2000}; git add .; git commit -qm many; git checkout -q main");
  // A file's time is that of the fetch.
  const auto line = [](const std::string& principal, const std::string& repo) {
    return request_line("stat -c %y dir/f",
                        R"("principal": ")" + principal + R"(", "repo": {"url": "src", )" + repo + "}");
  };
  const std::string many = line("a", R"("ref": "many")");
  const auto uncached = batch(many + many, {"-j", "1", "--checkout-cache", "1M"});
  EXPECT_NE(uncached.at(0).out(), uncached.at(1).out());

  const std::string modest = line("modest", R"("ref": "main")");
  std::string lines = modest;
  for (const std::string depth : {"1", "2", "3"}) lines += line("greedy", R"("ref": "many", "depth": )" + depth);
  const auto shared = batch(lines + modest, {"-j", "1", "--checkout-cache", "3M"});
  EXPECT_EQ(shared.at(4).ending() + shared.at(4).out(), "exited 0" + shared.at(0).out());
}

TEST_P(Repositories, FurtherRefsComeOnlyWhenNamedAndAreFresh) {
  shell("git clone -q src clone; git -C clone checkout -qb work v1");
  const std::string refs =
      "git for-each-ref --format='%(refname)' refs/heads refs/remotes | xargs; git diff --name-only origin/main";
  EXPECT_EQ(job(refs, {"--repo", "clone"}).out(), "refs/heads/work\n");
  EXPECT_EQ(job(refs, {"--repo", "clone", "--with-ref", "origin/main", "--with-ref", "work"}).out(),
            "refs/heads/work refs/remotes/origin/main\ndir/f\n");
  EXPECT_THAT(job("true", {"--repo", "clone", "--with-ref", "$(exit) nope"}).message(),
              HasSubstr("no branch or tag '$(exit) nope'"));

  Process supervisor = start({"batch", "-", "--repo", "src", "--with-ref", "other"});
  for (const char* subject : {"other\n", "two\n"}) {
    supervisor.write(request_line("git log -1 --format=%s other"));
    EXPECT_EQ(Document(supervisor.read_line()).out(), subject);
    shell("git -C src branch -f other main");
  }
  supervisor.finish();
}

}  // namespace entomb::test
