// Every feature, under the seccomp profile that the pod has.

#include <seccomp.h>

#include "core/text/json.hpp"
#include "core/text/text.hpp"
#include "tests/image/image_test.hpp"
#include "tests/network/network_test.hpp"

namespace entomb::test {

struct PodProfile : WithImages<NetworkTest> {
  // As a container runtime does. A name that this architecture or libseccomp lacks is passed over.
  static void load_profile() {
    const Document profile(read_file(ENTOMB_SOURCE_DIR "/packaging/seccomp.json").value());
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(static_cast<uint32_t>(profile.number("/defaultErrnoRet"))));
    const json::value rules = parse_json(profile["/syscalls"]).value();
    for (const json::value& rule : rules.as_array()) {
      require(rule.at("action") == "SCMP_ACT_ALLOW", "a rule that does not allow");
      for (const json::value& name : rule.at("names").as_array()) {
        const int call = seccomp_syscall_resolve_name(name.as_string().c_str());
        require(call < 0 || seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 0) == 0, "seccomp rule");
      }
    }
    require(seccomp_load(filter) == 0, "seccomp");
  }

  Launch in_pod() {
    return {.prepare = [enter_world = in_world().prepare] {
      enter_world();
      load_profile();
    }};
  }

  // Whatever goes wrong, or is only warned of, shows on stderr.
  std::string said(Words arguments) {
    const Finished finished = start(std::move(arguments), in_pod()).finish();
    EXPECT_EQ(finished.status, 0) << finished.err;
    return finished.out + finished.err;
  }
  std::string said_by_job(const std::string& script, Words flags) {
    flags.insert(flags.end(), {"--state", "state"});
    return said(run_words(script, std::move(flags)));
  }
};
INSTANTIATE_TEST_SUITE_P(As, PodProfile, ::testing::Values(ordinary_user), user_name);

TEST_P(PodProfile, HoldsAndTheDoctorFindsAllButUsers) {
  EXPECT_THAT(outside("dmesg --syslog", in_pod().prepare).err, HasSubstr("Function not implemented"));
  // As in the pod, no setuid program works, and so there is no range of ids.
  Words missing = split(said({"doctor"}), '\n');
  std::erase_if(missing, [](const auto& line) {
    return ::testing::Value(line, Not(::testing::ContainsRegex("MISSING|untested")));
  });
  EXPECT_THAT(missing, ElementsAre(AllOf(StartsWith("users "), HasSubstr("newuidmap"))));
}

TEST_P(PodProfile, ImagesAndCachesAreStored) {
  const std::string digest = make_layout("base", {busybox_layer});
  EXPECT_THAT(said({"image", "pull", "--state", "state", "oci:base:it", "base"}), StartsWith("base " + digest));
  EXPECT_EQ(said(words_on("base", "echo saved >/file", {"--user", "root", "--save", "next"})), "");
  EXPECT_EQ(said(words_on("next", "cp /file /run; cp /run/file kept", {"--cache", "a:kept"})), "");
  EXPECT_EQ(said_by_job("cat kept/file", {"--cache", "a:kept:ro"}), "saved\n");
  said({"image", "rm", "--state", "state", "base", "next"});
  said({"cache", "rm", "--state", "state", "a"});
  EXPECT_EQ(count_layers(), 0);
}

TEST_P(PodProfile, JobsHaveEveryFeature) {
  write("data/file", "data\n");
  write("partner.json", R"({"argv": ["sh", "-c", "echo asked; read answer"]})");
  shell("git init -q repo; cd repo; echo old >file; git add .; git -c user.name=a -c user.email=a@b.c commit -qm one");
  const std::pair<Words, const char*> features[] = {
      {{"--input", "data", "--preload", "data"}, "cat data/file"},
      {{"--mount", "data:data", "--cpu", "1m", "--cores", "0"}, "cat data/file"},
      {{"--overlay", "data:data"}, "touch data/file; cat data/file"},
      {{"--scratch", ".", "--waive", "workspace,files", "--stdin", "data/file"}, "tee copy"},
      {{"--allow", "www.example.org:443"}, "curl -sS https://www.example.org/hello | sed s/hello/data/"},
      {{"--explain"}, "sync && echo data"}};
  for (const auto& [flags, script] : features) EXPECT_THAT(said_by_job(script, flags), StartsWith("data\n")) << script;
  EXPECT_EQ(said_by_job("[ -t 1 ] && printf yes", {"-t"}), "yes");
  EXPECT_THAT(said_by_job("read question; echo $question >&2; echo", {"--partner", "partner.json"}),
              HasSubstr("asked"));
  EXPECT_EQ(said({"run", "--warm-python", "colorsys", "--", "python3", "-c",
                  "open('/proc/self/maps').read().index('/dump')"}),
            "");

  said_by_job("echo new >file; head -c 9000 /dev/zero | tee large",
              {"--repo", "repo", "--diff", "--collect", "large", "--stdout-artifact", "said", "--adopt-to", "out"});
  EXPECT_THAT(read("out/changes.patch"), HasSubstr("-old\n+new\n"));
  EXPECT_EQ(read("out/large") + read("out/said"), std::string(18'000, '\0'));
  said({"measure", "--runs", "2", "true"});
}

TEST_P(PodProfile, ServerAndItsClientsWork) {
  add_image("base");
  write("file", "put\n");
  serve({}, in_pod());
  const auto ask = [&](Words arguments) {
    arguments.insert(arguments.begin() + 1, {"--socket", "sock"});
    return said(std::move(arguments));
  };
  for (int i = 0; i < 4; ++i) EXPECT_EQ(ask({"run", "--", "echo", "ran"}), "ran\n");  // An init is reused.
  std::string id = ask({"open", "--image", "base", "--user", "root"});
  id.pop_back();
  ask({"put", id, "file"});
  ask({"exec", id, "--", "sh", "-c", "cp file /copy"});
  EXPECT_EQ(ask({"get", id, "file"}), "put\n");
  ask({"close", id, "--save", "next"});
  EXPECT_EQ(ask({"run", "--image", "next", "--", "sh", "-c", "cat /copy"}), "put\n");
  for (const char* command : {"ps", "audit"}) EXPECT_THAT(ask({command, "--json"}), HasSubstr(id));
  ask({"stats"});
}

}  // namespace entomb::test
