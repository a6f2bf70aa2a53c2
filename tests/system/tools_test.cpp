#include "core/text/text.hpp"
#include "tests/support/system_test.hpp"

namespace entomb::test {

struct Tools : SystemTest {
  // `folders` are in the test's folder, which is also the caller's home.
  Finished with_tool(const std::string& folders, const std::string& tool, const std::string& script) {
    const Launch launch{.prepare = [&] { ::setenv("PATH", (path(folders) + ":/usr/bin:/bin").c_str(), 1); }};
    return start(run_words(script, {"--tool", tool}), launch).finish();
  }
  void write_program(const std::string& name, const std::string& script) {
    write(name, "#!/bin/sh\n" + script + "\n", 0755);
  }
  // From the folder "app", with `folders` on the PATH, as a user would who tests that project.
  Finished in_project(const Words& flags, const std::string& script, const Words& folders = {}) {
    std::string search_path;
    for (const std::string& folder : folders) search_path += path(folder) + ":";
    const Launch launch{.prepare = [&] {
      ::setenv("PATH", (search_path + "/usr/bin:/bin").c_str(), 1);
      if (::chdir(path("app").c_str()) < 0) ::_exit(99);
    }};
    return start(run_words(script, flags), launch).finish();
  }
  // It leaves the file "escaped" if it runs on the host.
  void write_trap(const std::string& name) { write_program(name, "touch " + path("escaped") + " 2>&-; echo ran"); }
  bool has_escaped() { return std::filesystem::remove(path("escaped")); }
  // Prints the files with a secret that the job can see.
  std::string search() { return "; grep -Rls -D skip hunter[2] " + path(""); }
};
INSTANTIATE_TEST_SUITE_P(As, Tools, ::testing::Values(root_user, ordinary_user), user_name);

TEST_P(Tools, VirtualenvBringsItsBasePythonAndWarnsOfEditableInstalls) {
  ASSERT_EQ(outside("mkdir -p base/{bin,lib}; cp /usr/bin/python3 base/bin; ln -s /usr/lib/python3.* base/lib; "
                    "base/bin/python3 -m venv --without-pip venv; mkdir -p tree/src")
                .status,
            0);
  const std::string packages(trim(outside("echo venv/lib/*/site-packages").out));
  write(packages + "/greeter.py", "print('hello')\n");
  write(packages + "/mine-1.0.dist-info/direct_url.json",
        R"({"dir_info": {"editable": true}, "url": "file://)" + path("tree") + "\"}");
  write("venv/bin/greet", "#!" + path("venv/bin/python") + "\nimport greeter\n", 0755);
  write("venv/pip.conf", "hunter2");

  const Finished finished = with_tool("venv/bin", "greet", "greet" + search());
  EXPECT_EQ(finished.out, "hello\n") << finished.err;
  EXPECT_THAT(finished.err,
              AllOf(HasSubstr("mounts '" + path("venv") + "', without pip.conf"), HasSubstr("mounts '" + path("base")),
                    HasSubstr("'mine-1.0' is an editable install"), HasSubstr("--env PYTHONPATH=/workspace/src")));
}

TEST_P(Tools, VersionManagersAreAskedForTheRealProgram) {
  write_program(".pyenv/versions/3/bin/python9", "cat ${0%/bin/*}/lib/name");
  write(".pyenv/versions/3/lib/name", "three\n");
  write_program(".pyenv/shims/python9", "exit 1");
  write_program(".pyenv/bin/pyenv", "echo $HOME/.pyenv/versions/3/bin/$2");
  EXPECT_EQ(with_tool(".pyenv/shims", "python9", "python9").out, "three\n");

  write_program(".rustup/toolchains/stable/bin/cargo", "echo real");
  write(".rustup/toolchains/stable/lib/std", "");
  write_program(".cargo/bin/rustup", "echo $HOME/.rustup/toolchains/stable/bin/$2");
  write(".cargo/credentials.toml", "hunter2");
  outside("ln .cargo/bin/{rustup,cargo}; ln -s rustup .cargo/bin/miri");
  EXPECT_EQ(with_tool(".cargo/bin", "cargo", "cargo" + search()).out, "real\n");
  EXPECT_THAT(with_tool(".cargo/bin", "miri", "true").err, HasSubstr("has no such program for this folder"));
}

TEST_P(Tools, InstallationComesWithoutItsCredentials) {
  write_program("nvm/v20/bin/fakenode", "echo ran ${1##*/}");
  write("nvm/v20/lib/node_modules/npm/bin/cli.js", "#!/usr/bin/env fakenode\n", 0755);
  for (const char* secret :
       {"nvm/v20/etc/npmrc", "nvm/v20/lib/node_modules/npm/npmrc", "nvm/v20/.env", "nvm/v20/conf/settings.xml", "key"})
    write(secret, "hunter2");
  outside(
      "cd nvm/v20; ln -s ../lib/node_modules/npm/bin/cli.js bin/fakenpm; ln -s ../../key key; ln -s etc alias; ln -s "
      "lib lib64");
  EXPECT_EQ(with_tool("nvm/v20/bin", "fakenpm", "fakenpm" + search()).out, "ran fakenpm\n");

  outside(
      "mkdir links; ln -s ../nvm/v20/lib/node_modules/npm/bin/cli.js links/npm; ln -s ../nvm/v20/bin/fakenode links; "
      "mkdir deep; ln -s ../links deep");
  EXPECT_EQ(with_tool("deep/links", "npm", "npm" + search()).out, "ran npm\n");

  write_program("jdk/bin/java", "echo $JAVA_HOME");
  write("jdk/release", "");
  write("jdk/lib/modules", "");
  EXPECT_EQ(with_tool("jdk/bin", "java", "java").out, path("jdk") + "\n");
}

TEST_P(Tools, HomeIsNeverMounted) {
  for (const char* secret : {"lib/secret", ".local/share/secret", ".local/lib/secret", "bin/secret"})
    write(secret, "hunter2");
  for (const std::string folder : {"bin", ".local/bin"}) {
    write_program(folder + "/own", "echo ran");
    EXPECT_EQ(with_tool(folder, "own", "own" + search()).out, "ran\n") << folder;
  }
  write("bin/thief", "#!" + path("lib/secret") + "\n", 0755);
  EXPECT_EQ(with_tool("bin", "thief", "true" + search()).out, "");
}

TEST_P(Tools, NothingOfAProjectRunsOnTheHost) {
  for (const char* trap : {"app/.venv/bin/rustup", "app/x/bin/x", "app/x/shims/t", "app/.pyenv/bin/pyenv",
                           "app/.pyenv/shims/python", "app/.venv/bin/helper"})
    write_trap(trap);
  write("app/scripts/test", "#!/usr/bin/env x/shims/t\n", 0755);
  outside("ln -s rustup app/.venv/bin/pytest; app/.venv/bin/pytest");
  ASSERT_TRUE(has_escaped());

  EXPECT_EQ(in_project({"--tool", ".venv/bin/pytest"}, "true").status, 125) << "a lone link leads nowhere";
  write("app/.venv/pyvenv.cfg", "");
  EXPECT_EQ(in_project({"--tool", ".venv/bin/pytest"}, "pytest").out, "ran\n");
  EXPECT_EQ(in_project({"--tool", "pytest"}, "pytest", {"app/.venv/bin"}).out, "ran\n");
  EXPECT_EQ(with_tool("app/.venv/bin", "pytest", "pytest").out, "ran\n") << "from elsewhere";
  EXPECT_EQ(in_project({"--tool", "scripts/test"}, "true").status, 0);
  EXPECT_EQ(in_project({"--tool", "python"}, "python", {"app/.pyenv/shims", "app/.pyenv/bin"}).out, "ran\n");
  // Nor does the user's own manager find the project's programs, or its files.
  write_program(".pyenv/shims/python9", "exit 1");
  write_program(".pyenv/bin/pyenv", "helper; ./x/bin/x; echo /usr/bin/true");
  EXPECT_EQ(in_project({"--tool", "python9"}, "true", {"app/.venv/bin", ".pyenv/shims"}).status, 0);
  EXPECT_FALSE(has_escaped());
}

TEST_P(Tools, ProjectChoosesAVersionOnlyByItsName) {
  for (const std::string version : {"usual", "chosen"}) {
    write_program("kept/" + version + "/bin/t", "echo " + version);
    write("kept/" + version + "/lib/data", "");
  }
  const auto install = [&](const std::string& manager, const std::string& variable) {
    write_program(manager, "echo $HOME/kept/${" + variable + ":-usual}/bin/$2");
  };
  install(".pyenv/bin/pyenv", "PYENV_VERSION");
  install(".asdf/bin/asdf", "ASDF_MY_TOOL_VERSION");
  install(".cargo/bin/rustup", "RUSTUP_TOOLCHAIN");
  write_program(".pyenv/shims/t", "exit 1");
  write_program(".asdf/shims/t", "exit 1");
  outside("ln -s rustup .cargo/bin/t; mkdir app");
  struct Case {
    std::string folder, file, by_name, by_path;
  };
  for (const auto& [folder, file, by_name, by_path] : {
           Case{".pyenv/shims", ".python-version", "# why\nchosen\r\n", "../kept/chosen"},
           Case{".asdf/shims", ".tool-versions", "other 1\nmy-tool chosen # why\n", "my-tool path:/x"},
           Case{".cargo/bin", "rust-toolchain", "chosen\n", "/x"},
           Case{".cargo/bin", "rust-toolchain.toml", "[toolchain]\nchannel = 'chosen'", "[toolchain]\npath = '/x'"},
       }) {
    const auto run = [&, folder = folder] { return in_project({"--tool", "t"}, "t", {folder}); };
    EXPECT_EQ(run().out, "usual\n") << file;
    write("app/" + file, by_name);
    EXPECT_EQ(run().out, "chosen\n") << file;
    write("app/" + file, by_path);
    EXPECT_THAT(run().err, HasSubstr(file + "' has something other than the name of a version"));
    std::filesystem::remove(path("app/" + file));
  }
  write(".rustup/settings.toml", "[overrides]\n\"" + path("app") + "\" = \"chosen\"\n");
  EXPECT_EQ(in_project({"--tool", "t"}, "t", {".cargo/bin"}).out, "chosen\n");
}

TEST_P(Tools, NoFileOfAProjectChoosesWhatIsMounted) {
  for (const char* secret : {".ssh/id", "other/lib/secret", "other/node_modules/secret"}) write(secret, "hunter2");
  for (const char* program : {"other/bin/python3", "other/node_modules/t", "bin/deploy"})
    write_program(program, "# hunter2");
  write("other/pyvenv.cfg", "");
  write_program("app/t.js", "true");
  write("app/by-path", "#!" + path("other/bin/python3") + "\n", 0755);
  write("app/by-name", "#!/usr/bin/env deploy\n", 0755);
  write("app/by-env", "#!/usr/bin/env " + path("bin/deploy") + "\n", 0755);
  write_program("app/.venv/bin/t", "true");
  write("app/.venv/pyvenv.cfg", "home = " + path("other/bin") + "\n");
  outside(R"(cd app; ln -s .. node_modules; ln -s node_modules/app/t.js into; ln -s ../other/node_modules/t link
             ln -s ../other venv; ln -s ../bin scripts)");
  ASSERT_THAT(in_project({"--tool", "../other/bin/python3"}, "true" + search()).out, HasSubstr("other/lib/secret"));

  for (const std::string tool : {"./into", "node_modules/app/t.js", "./link", "venv/bin/python3", "scripts/deploy",
                                 "./by-path", "./by-name", "./by-env", ".venv/bin/t"}) {
    for (const Finished& finished : {in_project({"--tool", tool}, "true" + search(), {"bin"}),
                                     with_tool("bin", "app/" + tool, "true" + search())}) {
      EXPECT_EQ(finished.out, "") << tool;
      EXPECT_EQ(finished.status, 125) << tool << finished.err;
    }
  }
  EXPECT_EQ(in_project({"--tool", "./by-name", "--tool", "deploy"}, "by-name", {"bin"}).status, 0);
}

TEST_P(Tools, ProjectsOwnPackagesBringTheUsersInterpreter) {
  ASSERT_EQ(outside(R"(set -e; base=.local/share/uv/python/3.0; mkdir -p $base/{bin,lib}; cp /usr/bin/python3 $base/bin
                       ln -s /usr/lib/python3.* $base/lib; ln -s 3.0 ${base%.0}; ${base%.0}/bin/python3 -m venv --without-pip app/.venv)")
                .status,
            0);
  write("app/.venv/bin/greet", "#!" + path("app/.venv/bin/python") + "\nprint('hello')\n", 0755);
  const Finished python = in_project({"--tool", ".venv/bin/greet"}, "greet");
  EXPECT_EQ(python.out, "hello\n") << python.err;

  write_program("nvm/bin/node", "cat ${0%/bin/*}/lib/name");
  write("nvm/lib/name", "nvm\n");
  write("app/node_modules/jest/cli.js", "#!/usr/bin/env node\n", 0755);
  outside("mkdir app/node_modules/.bin; ln -s ../jest/cli.js app/node_modules/.bin/jest");
  const Finished node = in_project({"--tool", "node_modules/.bin/jest"}, "jest", {"nvm/bin"});
  EXPECT_EQ(node.out, "nvm\n") << node.err;
  const Words with_overlay{"--tool", "node_modules/.bin/jest", "--overlay", "node_modules:node_modules"};
  EXPECT_EQ(in_project(with_overlay, "jest", {"nvm/bin"}).out, "nvm\n");
}

TEST_P(Tools, ProjectIsNoInstallation) {
  for (const std::string folder : {"app", "app/web"}) {
    write_program(folder + "/bin/test", "echo ran");
    for (const char* secret : {"/config/.env", "/config/database.yml", "/lib/.npmrc"})
      write(folder + secret, "hunter2");
  }
  const std::string script = "env test" + search();
  EXPECT_EQ(with_tool("bin", "app/bin/test", script).out, "ran\n");
  for (const char* forged : {"app/pyvenv.cfg", "app/web/pyvenv.cfg"}) {
    write(forged, "");
    EXPECT_EQ(in_project({"--tool", "bin/test"}, script).out, "ran\n");
    EXPECT_EQ(in_project({"--tool", "web/bin/test"}, script).out, "ran\n");
  }
  outside("git init -q app");
  EXPECT_EQ(with_tool("app/bin", "test", script).out, "ran\n");
  EXPECT_EQ(with_tool("bin", "app/web/bin/test", script).out, "ran\n");
}

TEST_P(Tools, CredentialsAreHiddenAtAnyDepth) {
  write_program("app/node_modules/.bin/t", "cat ${0%/*}/../p70/index.js");
  outside("cd app/node_modules; for p in p{1..70}; do mkdir $p; echo $p >$p/index.js; done");
  for (const std::string secret : {".npmrc", "p1/a/b/.env", "p2/.env.local", "p3/.git/config", "p4/.aws/config"})
    write("app/node_modules/" + secret, "hunter2");
  const Finished node = in_project({"--tool", "node_modules/.bin/t"}, "t" + search());
  EXPECT_EQ(node.out, "p70\n") << node.err;
  EXPECT_THAT(node.err, HasSubstr("without .npmrc, p1/a/b/.env, "));

  write_program("app/.venv/bin/t", "echo ran");
  for (const char* name : {"pyvenv.cfg", ".gitignore"}) write(std::string("app/.venv/") + name, "");
  write("app/.venv/lib/python3/site-packages/p/.netrc", "hunter2");
  write("secret", "hunter2");
  outside("cd app/.venv; ln -s lib lib64; cd lib/python3/site-packages; ln -s ~/secret a.egg-link; mkfifo b.egg-link");
  const Finished python = in_project({"--tool", ".venv/bin/t"}, "t" + search());
  EXPECT_EQ(python.out, "ran\n");
  EXPECT_THAT(python.err, Not(HasSubstr("hunter2")));
}

TEST_P(Tools, AdviceForALinkedVirtualenvKeepsTheVirtualenv) {
  outside("mkdir -p app venv/bin; ln -s /usr/bin/python3 venv/bin/python; ln -s ../venv app/.venv");
  EXPECT_THAT(in_project({"--tool", ".venv/bin/python"}, "true").err, HasSubstr("/venv/bin/python', give that path"));
}

TEST_P(Tools, NoOtherFlagFollowsAProjectsLinks) {
  write("private/file", "hunter2");
  write("app/.env", "hunter2");
  write("app/real", "fine");
  outside("cd app; ln -s ../private folder; ln -s ../private/file file; ln -s .env env; ln -s real alias");
  for (const Words& flags : std::vector<Words>{{"--overlay", "folder:x"},
                                               {"--mount", "folder:x"},
                                               {"--input", "folder/file"},
                                               {"--input", "env"},
                                               {"--stdin", "file"},
                                               {"--request", "file"},
                                               {"--result", "file"},
                                               {"--result", "alias"},
                                               {"--collect", "*", "--adopt-to", "folder"}}) {
    const Finished finished = in_project(flags, "touch made");
    EXPECT_EQ(finished.status, 125) << flags[0];
    EXPECT_THAT(finished.err, HasSubstr("a project's links do not choose"));
  }
  EXPECT_EQ(outside("ls private; cat private/file").out, "file\nhunter2");
  EXPECT_EQ(in_project({"--stdin", "alias", "--mount", "../private:x"}, "cat - x/file").out, "finehunter2");
  EXPECT_EQ(job("true", {"--input", "app", "--mount", "app/folder:x"}).ending(), "refused invalid_request");
}

TEST_P(Tools, MistakesAreNamed) {
  EXPECT_THAT(with_tool("bin", "missing", "true").err, HasSubstr("--tool 'missing': it is no program on your PATH"));
  write("bin/script", "#!/usr/bin/env missing\n", 0755);
  EXPECT_THAT(with_tool("bin", "script", "true").err, HasSubstr("its interpreter 'missing'"));
  write("bin/loop", "#!/usr/bin/env loop\n", 0755);
  EXPECT_THAT(with_tool("bin", "loop", "true").err, HasSubstr("form a loop"));
  EXPECT_EQ(with_tool("bin", "ls", "echo $PATH").out, "/usr/local/bin:/usr/bin:/bin\n");
}

}  // namespace entomb::test
