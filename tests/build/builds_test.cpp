#include "core/base/digest.hpp"
#include "core/base/files.hpp"
#include "core/text/text.hpp"
#include "core/text/words.hpp"
#include "tests/image/image_test.hpp"
#include "tests/network/network_test.hpp"

namespace entomb::test {

template <class Base>
class WithBuilds : public WithImages<Base> {
 protected:
  void SetUp() override {
    Base::SetUp();
    // The user may be unable to reach the source tree.
    const Finished made =
        this->start_program({"/bin/sh", "-c", ENTOMB_SOURCE_DIR "/tests/build/base.sh base"}, {.user = root_user})
            .finish();
    ASSERT_EQ(made.status, 0) << made.err;
    ASSERT_EQ(this->stored({"image", "pull", "oci:base:it", "base"}).status, 0);
  }

  // Writes the Dockerfile, after a FROM, into the folder `context`.
  Words build_words(const std::string& body, Words flags = {}) {
    this->write("context/Dockerfile", "FROM base\n" + body);
    flags.insert(flags.begin(), {"build", "-t", "built", "context"});
    return flags;
  }
  Finished build(const std::string& body, Words flags = {}, const Launch& launch = {}) {
    return this->stored(build_words(body, std::move(flags)), launch);
  }
  std::string in_built(const std::string& script) { return this->on("built", script, {"--user", "root"}).out(); }

  // For each step that writes files: 'c' if it was cached, and 'r' if it ran.
  static std::string outcomes(const Finished& built) {
    std::string letters;
    const Words lines = split(built.err, '\n');
    for (const std::string& line : lines) {
      if (line.find("] RUN ") != line.npos || line.find("] COPY ") != line.npos || line.find("] ADD ") != line.npos)
        letters += 'r';
      if (line.ends_with("] cached")) letters.back() = 'c';
    }
    return built.status == 0 ? letters : built.err;
  }
  static void await_line(Process& process, std::string_view end) {
    for (std::string line; !line.ends_with(end);) ASSERT_THAT(line = process.read_error_line(), Not(IsEmpty()));
  }
};

struct Builds : WithBuilds<ServerTest> {};
INSTANTIATE_TEST_SUITE_P(As, Builds, ::testing::Values(ordinary_user), user_name);
struct BuildsOnline : WithBuilds<NetworkTest> {};
INSTANTIATE_TEST_SUITE_P(As, BuildsOnline, ::testing::Values(ordinary_user), user_name);

// `./dev test buildah` checks the expected files against buildah.
TEST_P(Builds, BuildsGiveWhatBuildahGives) {
  const std::string here = ENTOMB_SOURCE_DIR "/tests/build/";
  ASSERT_EQ(outside(read_file(here + "context.sh").value().insert(0, "set -- context\n")).status, 0);
  size_t cases = 0;
  for (std::filesystem::path file : std::filesystem::directory_iterator(here + "cases")) {
    if (file.extension() != ".Dockerfile") continue;
    SCOPED_TRACE(file.stem());
    write("case", read_file(file).value());
    const Finished built = stored({"build", "-t", "built", "-f", "case", "--build-arg", "GIVEN=given", "context"});
    ASSERT_EQ(built.status, 0) << built.err;
    const std::string archive = formatted("{}.tar", ++cases);
    stored({"image", "export", "built", "docker-archive:" + archive});
    EXPECT_EQ(
        start_program({"/usr/bin/python3", "-I", here + "describe.py", archive}, {.user = root_user}).finish().out,
        read_file(file.replace_extension(".txt")).value());
  }
  EXPECT_EQ(cases, 9U);
}

TEST_P(Builds, TakeHeredocsMountsAndExclusions) {
  write("context/src/a.c", "a\n");
  write("context/src/a.o", "object\n");
  const std::string body = R"(ARG WORD=one
COPY --exclude=*.o src /src
COPY --chmod=700 <<END /note
$WORD
END
RUN <<END
#!/bin/sh -e
echo script $WORD >/log
END
RUN --mount=source=src,target=/tmp/in --mount=type=bind,source=src/a.c,target=/file --mount=from=base,target=/other \
    cat /tmp/in/a.o /file >>/log && ls /other/etc >>/log && ! touch /tmp/in/new
RUN --mount=target=/work,rw --mount=type=tmpfs,target=/fast rm /work/src/a.c && touch /fast/gone
RUN --mount=type=cache,target=/cache echo run >>/cache/runs && wc -l </cache/runs >>/log
)";
  EXPECT_EQ(outcomes(build(body)), "rrrrrr");
  EXPECT_EQ(in_built("cat /log /note; stat -c %a /note; ls /src /tmp; ls -d /work /fast "
                     "/cache /file"),
            "script one\nobject\na\ngroup\npasswd\n1\none\n700\n/src:\na.c\n\n/tmp:\n");
  EXPECT_EQ(read("context/src/a.c"), "a\n");
  EXPECT_EQ(outcomes(build(body, {"--no-cache"})), "rrrrrr");
  EXPECT_EQ(in_built("tail -n 1 /log"), "2\n");
}

TEST_P(Builds, StepsAreCachedByTheirInputsAndPruned) {
  write("context/a", "1");
  write("context/.dockerignore", "ignored\nDockerfile");
  const std::string body = "RUN echo first >/first\nCOPY . /in/\nARG A\nRUN cat /in/a >/out; echo $A >>/out\n";
  const Finished first = build(body);
  EXPECT_EQ(outcomes(first), "rrr");
  write("context/a", "1");
  write("context/ignored", "");
  const Finished again = build(body);
  EXPECT_EQ(outcomes(again), "ccc");
  EXPECT_EQ(again.out, first.out);
  EXPECT_EQ(outcomes(build(body, {"--build-arg", "A=b"})), "ccr");
  EXPECT_EQ(outcomes(build(body, {"--as", "other"})), "rrr");
  write("context/a", "1", 0755);
  EXPECT_EQ(outcomes(build(body)), "crr");
  write("context/a", "2", 0755);
  EXPECT_EQ(outcomes(build(body)), "crr");
  EXPECT_EQ(in_built("cat /out"), "2\n");

  stored({"image", "rm", "built", "--as", "other"});
  stored({"image", "prune"});
  EXPECT_EQ(count_layers(), 4);
  EXPECT_EQ(outcomes(build(body)), "ccc");
  stored({"image", "rm", "built"});
  stored({"image", "prune"});
  EXPECT_EQ(count_layers(), 1);
}

TEST_P(Builds, CopyReplacesNoFolderWithAFileAndStaysWithinItsDisk) {
  write("context/a", "");
  write("context/tree/a", "");
  write("context/large", std::string(2 << 20, 'x'));
  for (const char* copy : {"COPY a /o/", "COPY tree /o"})
    EXPECT_THAT(build(formatted("RUN mkdir -p /o/a\n{}", copy)).err,
                HasSubstr("line 3: it would replace the folder '/o/a'"));
  EXPECT_THAT(build("RUN touch /tree\nCOPY . /").err, HasSubstr("replace the file '/tree' with a folder"));
  EXPECT_THAT(build("COPY large /", {"--disk", "1MiB"}).err, HasSubstr("raise --disk"));
}

TEST_P(Builds, MountsHaveTheModesThatTheyAreGivenAndAnImagesOwnJobIsAUser) {
  write("context/folder/a", "");
  const std::string body = R"(RUN echo 'job:x:1000:50::/:/bin/sh' >>/etc/passwd
USER job
RUN --mount=src=folder,dst=/m --mount=type=cache,dst=/c,uid=1001,mode=0770 (id -g; stat -c '%a %u' /m /c) >/tmp/seen)";
  for (const mode_t mode : {0755, 0705}) {
    ::chmod(path("context/folder").c_str(), mode);
    ASSERT_EQ(build(body).status, 0);
    EXPECT_EQ(in_built("cat /tmp/seen"), formatted("50\n{:o} 0\n770 1001\n", mode));
  }
}

TEST_P(Builds, ImageThatAReloadTakesBackEndsTheBuild) {
  const auto policy = [&](const char* image) {
    return write("policy.toml", formatted("[principals.team]\nuid = {}\nargv = true\nroot = true\nimages = [\"{}\"]\n"
                                          "save = [\"built\"]\ninputs = [\"{}\"]",
                                          user(), image, path("context")));
  };
  serve({"--policy", policy("base")});
  Process building = start_client(build_words("RUN echo begun; sleep 999; true"));
  await_line(building, "begun");
  policy("other");
  server().signal(SIGHUP);
  await_log("reloaded");
  ASSERT_TRUE(eventually([&] { return sleepers() == 1; }));
  ::kill(server_group().named("sleep").front(), SIGKILL);
  EXPECT_THAT(building.finish().err, HasSubstr("may not run the image 'base'"));
}

TEST_P(Builds, StateFolderIsNoPartOfTheContext) {
  const Words words = build_words("COPY . /all", {"--state", "context/state"});
  entomb({"image", "pull", "--state", "context/state", "oci:base:it", "base"});
  for (const char* outcome : {"r", "c"}) EXPECT_EQ(outcomes(entomb(words)), outcome);
  EXPECT_EQ(entomb({"run", "--state", "context/state", "--image", "built", "--", "sh", "-c", "ls /all"}).out,
            "Dockerfile\n");
}

TEST_P(Builds, OldStepsGiveWayWhenTheStoreIsFull) {
  for (const char* version : {"1", "2", "3"}) {
    const std::string body = formatted("RUN yes {} | head -c 3000000 >/large\nRUN touch /a\nRUN touch /b", version);
    EXPECT_EQ(outcomes(build(body, {"--image-store", "7MiB"})), "rrr");
    stored({"image", "rm", "built"});
  }
}

TEST_P(Builds, DeepBuildMergesItsLayers) {
  write("context/a", "a");
  std::string body = "RUN touch /gone\n";
  for (int i = 0; i < 104; ++i) body += i == 90 ? "RUN rm /gone\n" : formatted("COPY a /many/{}\n", i);
  ASSERT_EQ(build(body).status, 0);
  EXPECT_EQ(in_built("ls /many | wc -l; ls /gone"), "103\n");
}

TEST_P(Builds, FailureNamesTheLineAndAShellJustBeforeIt) {
  const Finished refused = build("RUN echo ran\nRUN --mount=type=ssh true");
  EXPECT_THAT(refused.err, AllOf(HasSubstr("line 3: "), Not(HasSubstr("ran"))));

  const Finished failed =
      build("RUN echo before >/state\nARG A=arg\nWORKDIR /etc\nRUN echo after >/state; echo said; exit 3");
  EXPECT_EQ(failed.status, 1);
  EXPECT_THAT(failed.err,
              AllOf(HasSubstr("\nsaid\n"), HasSubstr("line 5: it ended as exited 3"), HasSubstr("--allow public")));
  EXPECT_EQ(names("image"), "base");
  const std::string command(trim(failed.err.substr(failed.err.rfind("entomb run") + 6)));
  Process shell = start(split_words(command).value_or(Words()));
  shell.write("echo $(cat /state) $A $PWD; exit\n");
  EXPECT_THAT(shell.finish().out, HasSubstr("before arg /etc"));
}

TEST_P(Builds, AtOnceShareAStepAndAnInterruptedOneKeepsWhatIsFinished) {
  Words words = build_words("RUN echo one >/one\nRUN touch /half; echo begun; sleep 999", {"--state", "state"});
  Process first = start(words);
  await_line(first, "begun");
  Process second = start(words);
  await_line(second, "[2/3] cached");
  await_line(second, "taking this step");
  first.signal(SIGINT);
  EXPECT_EQ(first.finish().status, 130);
  await_line(second, "begun");
  second.signal(SIGKILL);
  second.finish();
  EXPECT_EQ(outcomes(build("RUN echo one >/one")), "c");
  EXPECT_EQ(in_built("ls /one /half"), "/one\n");
  EXPECT_EQ(count_layers(), 2);

  words = build_words("RUN sleep 0.3; head -c 9 /dev/urandom >/random", {"--state", "state"});
  Process left = start(words);
  const Finished right = start(words).finish();
  EXPECT_THAT((Words{outcomes(left.finish()), outcomes(right)}), ::testing::UnorderedElementsAre("r", "c"));
}

TEST_P(Builds, NothingLeadsOutOfTheContext) {
  const std::string secret = write("outside", "FROM base\n");
  write("context/inside", "inside\n");
  ASSERT_EQ(outside(formatted("ln -s {} context/absolute; ln -s ../outside context/up; ln -s .. context/top; "
                              "cat context/absolute context/up; mkdir -p t/real; ln -s {} t/way; echo x >t/real/f; "
                              "tar -cf context/t.tar -C t way real/f --transform s,real/,way/,",
                              secret, path("")))
                .out,
            "FROM base\nFROM base\n");
  for (const char* source : {"absolute", "up", "top/outside", "../outside"}) {
    EXPECT_THAT(build(formatted("COPY {} /", source)).err, HasSubstr("line 2: there is no")) << source;
    EXPECT_THAT(build(formatted("RUN --mount=src={},dst=/m true", source)).err, HasSubstr("line 2: there is no"))
        << source;
  }
  EXPECT_EQ(outcomes(build("COPY top/inside /\nADD t.tar /")), "rr");
  EXPECT_EQ(in_built("cat /inside /way/f"), "inside\nx\n");
  EXPECT_FALSE(std::filesystem::exists(path("f")));
  EXPECT_THAT(build("", {"-f", "context/up"}).err, HasSubstr("leads out"));
  for (const char* image : {"./base.root", "oci:/base:it"})
    EXPECT_THAT(build(formatted("COPY --from={} / /", image)).err, HasSubstr("line 2: that is no image's name"));
}

TEST_P(Builds, SecretReachesNoLayerRecordOrKey) {
  write("token", "hunter2-hunter2");
  serve();
  const Words words = build_words(R"(USER alice
RUN --mount=type=secret,id=a,uid=1001 --mount=type=secret,id=a,env=A --mount=type=secret,id=absent \
  cat /run/secrets/a; echo " $A"; ls /run/secrets >/tmp/seen; stat -c '%a %u' /run/secrets/a >>/tmp/seen)",
                                  {"--secret", "id=a,src=token"});
  EXPECT_THAT(client(words).err, HasSubstr("hunter2-hunter2 hunter2-hunter2\n"));
  write("token", "another");
  EXPECT_EQ(outcomes(client(words)), "c");
  stop();
  EXPECT_EQ(in_built("cat /tmp/seen; ls /run/secrets"), "a\n400 1001\n");
  const auto files_with = [&](const char* text) {
    return start_program({"/bin/grep", "-rl", text, "state"}, {.user = root_user}).finish().out;
  };
  EXPECT_THAT(files_with("400 1001"), HasSubstr("tmp/seen"));
  EXPECT_EQ(files_with("hunter2"), "");
}

TEST_P(Builds, PolicyBoundsABuildAndTheTrailHasIt) {
  add_image("hidden");
  write("elsewhere/Dockerfile", "FROM base");
  const auto policy = [&](std::string_view more) {
    return write("policy.toml",
                 formatted("[principals.team]\nuid = {}\nargv = true\nimages = [\"base\"]\nsave = [\"built\"]\n"
                           "inputs = [\"{}\"]\nmax = {{ memory = \"64MiB\" }}\n{}",
                           user(), path("context"), more));
  };
  serve({"--policy", policy("")});
  const auto complaint = [&](const std::string& body, Words flags = {}) {
    return client(build_words(body, std::move(flags))).err;
  };
  EXPECT_THAT(complaint("COPY . /a\nRUN true"),
              AllOf(HasSubstr("line 3: user: 'team' may not run as root"), Not(HasSubstr("COPY"))));
  policy("root = true");
  server().signal(SIGHUP);
  await_log("reloaded");
  EXPECT_THAT(complaint("COPY --from=hidden / /"), HasSubstr("may not run the image 'hidden'"));
  EXPECT_THAT(complaint("FROM 127.0.0.1:9/a"), HasSubstr("may not run the image 'docker://127.0.0.1:9/a'"));
  EXPECT_THAT(complaint("RUN --mount=type=cache,target=/c true"), HasSubstr("may not use the cache"));
  EXPECT_THAT(complaint("", {"--allow", "public"}), HasSubstr("may not reach"));
  EXPECT_THAT(complaint("", {"--memory", "1GiB"}), HasSubstr("at most 64MiB"));
  EXPECT_THAT(complaint("", {"-f", "elsewhere/Dockerfile"}), HasSubstr("may not read"));
  EXPECT_THAT(client({"build", "-t", "built", "elsewhere"}).err, HasSubstr("may not read"));
  EXPECT_THAT(client({"build", "-t", "other", "context"}).err, HasSubstr("may not save"));
  EXPECT_THAT(complaint("RUN yes >/large"), HasSubstr("raise --memory"));
  EXPECT_EQ(outcomes(client(build_words("RUN true"))), "r");
  EXPECT_THAT(trail({}), AllOf(StartsWith("build denied"), HasSubstr("build_failed"),
                               HasSubstr("submitted started ended"), EndsWith("built")));

  Process leaving = start_client(build_words("RUN echo begun; exec sleep 999"));
  await_line(leaving, "begun");
  leaving.signal(SIGKILL);
  leaving.finish();
  EXPECT_TRUE(eventually([&] { return trail({}).ends_with(" ended"); }));
  EXPECT_THAT(trail({}),
              ::testing::AnyOf(EndsWith("cancelled build_failed ended"), EndsWith("build_failed cancelled ended")));
}

TEST_P(BuildsOnline, PasswordInAUrlReachesItsServerAndNoRecord) {
  serve({}, in_world());
  EXPECT_EQ(
      outcomes(client(build_words("ADD http://user:hunter2@127.0.0.1/mirror /seen", {"--allow", "127.0.0.1:80"}))),
      "r");
  EXPECT_THAT(client({"ps"}).out + trail({}, "/detail"), AllOf(HasSubstr("curl"), Not(HasSubstr("hunter2"))));
  stop();
  EXPECT_THAT(in_built("cat /seen"), HasSubstr("Basic " + to_base64("user:hunter2")));
}

TEST_P(BuildsOnline, StepsCanDoWithoutTheNetworksVariables) {
  const std::string body =
      "RUN echo [$http_proxy$SSL_CERT_FILE] >/seen && wget -qO- http://www.example.org/hello >>/seen";
  EXPECT_EQ(outcomes(build(body, {"--allow", "www.example.org:80"}, in_world())), "r");
  EXPECT_THAT(in_built("cat /seen"), StartsWith("[http://"));
  EXPECT_EQ(outcomes(build(body, {"--allow", "www.example.org:80", "--no-network-variables"}, in_world())), "r");
  EXPECT_EQ(in_built("cat /seen"), "[]\nhello\n");
}

TEST_P(BuildsOnline, ReachOnlyWhatIsAllowed) {
  const std::string url = "http://127.0.0.1:80/hello";
  const Words allow{"--allow", "127.0.0.1:80"};
  const auto online = [&](const std::string& body, const Words& flags) { return build(body, flags, in_world()); };
  const std::string fetch = "wget -qO /fetched " + url;
  EXPECT_THAT(online("RUN " + fetch, {}).err, HasSubstr("--allow public"));
  EXPECT_THAT(online("ADD " + url + " /", {}).err, HasSubstr("line 2: ADD of a URL needs a network"));
  EXPECT_THAT(online("ADD " + url + " /", {"--allow", "127.0.0.1:81"}).err, HasSubstr("it was denied 127.0.0.1:80"));
  EXPECT_EQ(online("RUN --network=none " + fetch, allow).status, 1);
  EXPECT_THAT(requests(), Not(HasSubstr("hello")));

  const std::string body =
      formatted("RUN {0}\nADD --checksum={1} {2} /pinned\nADD {2} /in/", fetch, digest_of("hello\n"), url);
  EXPECT_EQ(outcomes(online(body, allow)), "rrr");
  EXPECT_EQ(in_built("cat /fetched /pinned /in/hello; stat -c %a /pinned"), "hello\nhello\nhello\n600\n");
  EXPECT_THAT(requests(), HasSubstr("hello"));
  write("www/hello", "changed\n");
  EXPECT_EQ(outcomes(online(body, allow)), "ccr");
  EXPECT_THAT(online(formatted("ADD --checksum={} {} /", digest_of("hello\n"), url), allow).err,
              HasSubstr(digest_of("changed\n")));
}

}  // namespace entomb::test
