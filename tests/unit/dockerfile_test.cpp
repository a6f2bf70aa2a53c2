// What buildah 1.28 lacks or does otherwise is held to Docker's reference here. tests/build has the rest.

#include <gmock/gmock.h>

#include "core/dockerfile/build_plan.hpp"
#include "core/dockerfile/exclusions.hpp"
#include "core/text/json.hpp"

namespace entomb::dockerfile {
namespace {

Result<BuildPlan> planned(std::string_view text, PlanInputs inputs = {}) {
  inputs.configs.emplace("base", "{}");
  ENTOMB_LET(const Dockerfile file, parse(text));
  ENTOMB_LET(auto outcome, plan_build(file, inputs));
  if (const auto* wanted = std::get_if<WantedImage>(&outcome)) return mistake("wants {}", wanted->name);
  return std::get<BuildPlan>(std::move(outcome));
}

std::string complaint_about(std::string_view text) {
  const Result<BuildPlan> plan = planned(text);
  return plan ? "none" : plan.error().message;
}

template <class Action>
Action last_action(std::string_view text) {
  return std::get<Action>(planned(text).value().steps.back().action);
}

std::string repeated(std::string_view text, size_t count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

}  // namespace

TEST(Dockerfiles, ExpandsEveryFormOfTheReference) {
  const Variables variables{{"str", "foobarbaz"}, {"empty", ""}};
  Allowance allowance;
  const std::pair<const char*, const char*> cases[] = {{"${str#f*b}", "arbaz"},
                                                       {"${str##f*b}", "az"},
                                                       {"${str%b*}", "foobar"},
                                                       {"${str%%b*}", "foo"},
                                                       {"${str/ba/fo}", "fooforbaz"},
                                                       {"${str//ba/fo}", "fooforfoz"},
                                                       {"${empty-a}${none-b}", "b"},
                                                       {"${empty:-a}", "a"},
                                                       {"${empty+a}${none+b}", "a"},
                                                       {"${empty:+a}${str:+b}", "b"},
                                                       {"${empty?}", ""},
                                                       {R"(\${str}'$str'"$str")", "${str}$strfoobarbaz"},
                                                       {"$ $1a$", "$ a$"},
                                                       {R"("a\b\"")", R"(a\b")"}};
  for (const auto& [text, expanded] : cases)
    EXPECT_EQ((Expander{variables, '\\', allowance}.word(text).value()), expanded) << text;
  EXPECT_EQ((Expander{variables, '`', allowance}.word("a\\b`$str").value()), "a\\b$str");
}

TEST(Dockerfiles, ReadsHeredocs) {
  EXPECT_EQ(last_action<dockerfile::Run>("FROM base\nRUN <<END\n# kept\n\necho $A\nEND\n").argv.back(),
            "# kept\n\necho $A\n");
  EXPECT_EQ(last_action<dockerfile::Run>("FROM base\nRUN cat << 'A' >a && cat <<-B\n1\nA\n\t2\n\tB").argv.back(),
            "cat << 'A' >a && cat <<-B\n1\nA\n2\nB");
  EXPECT_EQ(last_action<dockerfile::Run>("FROM base\nRUN echo $((1 << 2)) '<<A' <<<b").argv.back(),
            "echo $((1 << 2)) '<<A' <<<b");
  const auto copy = last_action<Copy>("FROM base\nARG A=1\nCOPY <<one <<\"two\" /to/\n'$A' \\$A \\n\none\n$A\ntwo\n");
  EXPECT_EQ(copy.texts.at(0).content, "'1' $A \\n\n");
  EXPECT_EQ(copy.texts.at(1).content, "$A\n");
}

TEST(Dockerfiles, CaseLineEndsAndMarkMakeNoDifference) {
  const std::string text =
      "\xef\xbb\xbf# ESCAPE = `\r\nfrom base As One\r\nenv A=1 `\r\n B=2\r\nFrom ONE\r\nrun <<E\r\nx\r\nE\r\n";
  const auto run = last_action<dockerfile::Run>(text);
  EXPECT_EQ(run.argv.back(), "x\n");
  EXPECT_EQ(run.env.at("A") + run.env.at("B"), "12");
}

TEST(Dockerfiles, CommandsTakeTheShellAndAnEntrypointDropsAnInheritedCmd) {
  const auto settings = [](const std::string& body) {
    const PlanInputs inputs{.configs = {{"base", R"({"config": {"Cmd": ["old"], "Env": ["PATH=/p"]}})"}}};
    return json_text(parse_json(planned("FROM base\n" + body, inputs).value().config).value().at("config"));
  };
  EXPECT_EQ(settings("SHELL [\"bash\", \"-c\"]\nENTRYPOINT a b"),
            R"({"Entrypoint":["bash","-c","a b"],"Env":["PATH=/p"],"Shell":["bash","-c"]})");
  EXPECT_EQ(settings("CMD [\"new\"]\nENTRYPOINT [\"a\"]\nEXPOSE 1-2/UDP\nHEALTHCHECK none"),
            R"({"Cmd":["new"],"Env":["PATH=/p"],"Entrypoint":["a"],"ExposedPorts":{"1/udp":{},"2/udp":{}},)"
            R"("Healthcheck":{"Test":["NONE"]}})");
}

TEST(Dockerfiles, RefusesWithTheLine) {
  const std::pair<const char*, const char*> cases[] = {
      {"RUNN true", "unknown instruction 'RUNN'; the nearest is RUN"},
      {"RUN --network=host true", "does not support --network=host"},
      {"RUN --security=insecure true", "does not support --security=insecure"},
      {"RUN --mount=type=ssh true", "mounts of the type 'ssh'"},
      {"RUN --mount=type=cache,target=/a,from=b true", "the option 'from'"},
      {"RUN --mount=type=secret,id=a,required true", "needs the secret 'a'"},
      {"RUN --mount=target=/proc/a true", "nothing can be mounted"},
      {"RUN <<END", "no line ends the heredoc"},
      {"RUN [1]", "only strings"},
      {"COPY --parents a b", "the flag '--parents'"},
      {"COPY --chmod=u+x a b", "octal"},
      {"COPY --from=0 a b", "needs itself"},
      {"COPY a", "needs a source and a destination"},
      {"ADD https://example.org/a.git /a", "git repository"},
      {"ENV A", "not NAME=VALUE"},
      {"ENV A=\"b", "not closed"},
      {R"(ENV A="${B:?set it}")", "B has no value: 'set it'"},
      {"EXPOSE 65536", "no port"},
      {"HEALTHCHECK --timeout=3 CMD a", "no time"},
      {"ONBUILD FROM a", "cannot follow ONBUILD"},
      {"FROM --platform=windows/arm base", "it is for 'windows/arm'"}};
  for (const auto& [line, words] : cases) {
    EXPECT_THAT(complaint_about(formatted("FROM base\n\n{}\n", line)),
                testing::AllOf(testing::StartsWith("line 3: "), testing::HasSubstr(words)));
  }
}

TEST(Dockerfiles, HaveLimits) {
  const std::pair<std::string, const char*> cases[] = {
      {repeated("#", longest_file), "at most 1048576 bytes"},
      {repeated("USER a\n", most_instructions), "at most 2000 instructions"},
      {repeated("FROM base\n", most_stages), "at most 100 stages"},
      {"ARG A=a\n" + repeated("ARG A=$A$A\n", 40), "bytes to expand"},
      {"ENV A=" + repeated("${A:-", 40), "nested more than 32"},
      {"ENV A=" + repeated("a", 70'000), "at most 65536 bytes"}};
  for (const auto& [body, words] : cases) EXPECT_THAT(complaint_about("FROM base\n" + body), testing::HasSubstr(words));
}

TEST(Dockerfiles, IgnoreFileIsReadAsInTheReference) {
  using enum Exclusions::Verdict;
  const Exclusions rules(
      Exclusions::read("\xef\xbb\xbf*/temp*\r\n # odd\n#kept\n  /a/../b/  \n**.go\nc/**\n*.md\n!READ*.md\n"
                       "README-secret.md\nd\n!d/**/keep\n.\n")
          .value());
  for (const char* path : {"x/temporary/y", "# odd", "b/c", "m.go", "x/y/m.go", "c/x", "a.md", "README-secret.md"})
    EXPECT_EQ(rules.judge(path), left_out) << path;
  for (const char* path : {"temp", "x/y/temp", "#kept", "a", "c", "x/a.md", "README.md", "d/keep", "d/x/keep/y"})
    EXPECT_EQ(rules.judge(path), kept) << path;
  EXPECT_EQ(rules.judge("d/x"), searched);
  EXPECT_FALSE(Exclusions::read("# It would leave nothing out.\r.env\r"));
}

}  // namespace entomb::dockerfile
