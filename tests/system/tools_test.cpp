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
  // Prints the files with a secret that the job can see.
  std::string search() { return "; grep -Rls hunter[2] " + path(""); }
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

TEST_P(Tools, MistakesAreNamed) {
  EXPECT_THAT(with_tool("bin", "missing", "true").err, HasSubstr("--tool 'missing': it is no program on your PATH"));
  write("bin/script", "#!/usr/bin/env missing\n", 0755);
  EXPECT_THAT(with_tool("bin", "script", "true").err, HasSubstr("its interpreter 'missing'"));
  write("bin/loop", "#!/usr/bin/env loop\n", 0755);
  EXPECT_THAT(with_tool("bin", "loop", "true").err, HasSubstr("form a loop"));
  EXPECT_EQ(with_tool("bin", "ls", "echo $PATH").out, "/usr/local/bin:/usr/bin:/bin\n");
}

}  // namespace entomb::test
