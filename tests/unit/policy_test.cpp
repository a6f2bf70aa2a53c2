#include <gmock/gmock.h>

#include "core/base/format.hpp"
#include "core/job/request_json.hpp"
#include "core/policy/authority.hpp"

namespace entomb {
namespace {

GivenRequest given(const json::object& fields) {
  GivenRequest read;
  EXPECT_TRUE(read_request(fields, read));
  return read;
}

TEST(Policy, ProblemsNameTheirLine) {
  const std::pair<const char*, const char*> cases[] = {
      {"\n[principals.a\n", "line 2:"},
      {"\n[%]", "line 2:"},
      {"\n[principals.\xc3\xa9]", "line 2:"},
      {"[principals.a]\nnetwork = ['example.org']", "line 2: principals.a.network[0]: needs a port"},
      {"\n[repos.'https://example.org']\ncredential = 'token'", "line 3: repos.https://example.org.credential:"},
      {"[principals.a]\nuid = 1\nuid = 2", "line 3:"},
      {"[principals.a]\n\nverb = []", "line 3: principals.a.verb: unknown field; the nearest known is 'verbs'"},
      {"[principals.a]\nuid = 1\n[principals.b]\nuid = 1", "line 4: principals.b.uid: another"},
      {"[principals.a]\ninputs = [\n'/ok',\n'relative']", "line 4: principals.a.inputs[1]:"},
      {"[principals.a]\nmax.wall = '1m'\nmax.memory = 'lots'", "line 3: principals.a.max.memory:"},
      {"[principals.a]\nargv = 2026-01-01", "line 2: principals.a.argv:"},
      {"[principals.a]\nwaive = ['seccomp']", "line 2: principals.a.waive[0]:"},
      {"[verbs.a]\ncwd = 'x'", "line 1: verbs.a: needs an argv"},
      {"[verbs.a]\nargv = ['x']\ncwd = '..'", "line 3: verbs.a.cwd:"},
      {"[verbs.a]\nargv = ['x', '--to={p}']\nparams = ['p']", "line 2: verbs.a.argv: has no element"},
      {"[verbs.a]\nargv = ['x']\naccepts = ['mounts']", "line 3: verbs.a.accepts[0]:"},
  };
  for (const auto& [text, problem] : cases) {
    const auto policy = parse_policy(text);
    ASSERT_FALSE(policy) << text;
    EXPECT_THAT(policy.error().message, ::testing::StartsWith(problem));
  }
}

TEST(Policy, MostSpecificEntryAppliesAndCeilingsLowerDefaults) {
  const auto policy =
      std::make_shared<const Policy>(parse_policy("\xef\xbb\xbf[principals.bot]\r\nuid = 9\r\nacts_for = "
                                                  "['*']\r\n\r\n[principals.'*']\r\n[principals.'ci-*']\r\n"
                                                  "argv = true\r\nmax = {wall = '1m', cpu = '5s'}")
                                         .value());
  const GivenRequest request = given({{"argv", json::array{"true"}}});
  EXPECT_FALSE(Authority::of(policy, 9, "other").value().approve(request));
  const Limits limits = Authority::of(policy, 9, "ci-1").value().approve(request).value().request.limits;
  EXPECT_EQ(limits.wall, std::chrono::minutes(1));
  EXPECT_EQ(limits.cpu, std::chrono::seconds(5));
  EXPECT_EQ(limits.memory, Limits().memory);
}

TEST(Policy, EveryCeilingIsEnforced) {
  // Each ceiling, which is below the limit's default, and a value above it.
  const std::map<std::string_view, std::pair<const char*, const char*>> ceilings{
      {"wall", {"1s", "2s"}},
      {"cpu", {"1s", "2s"}},
      {"memory", {"1M", "2M"}},
      {"pids", {"1", "2"}},
      {"stack", {"1M", "unlimited"}},
      {"workspace", {"1M", "2M"}},
      {"disk", {"1M", "2M"}},
      {"files", {"1", "2"}},
      {"output", {"1K", "2K"}},
      {"on_output_limit", {"kill", "truncate"}},
      {"artifacts", {"1K", "2K"}},
      {"artifact_files", {"1", "2"}},
      {"grace", {"1ms", "2ms"}},
      {"linger", {"0", "1s"}},
      {"cores", {"0,2", "0-1"}},
      {"cpus", {"1.5", "2"}},
      {"connections", {"1", "2"}},
      {"traffic", {"1K", "2K"}},
      {"on_memory_limit", {"kill", "kill_process"}}};
  for (const RequestField& field : request_fields()) {
    if (field.top() != "limits" || !field.belongs_to(RequestKind::job)) continue;
    const std::string_view name = field.name();
    SCOPED_TRACE(name);
    const auto [ceiling, above] = ceilings.at(name);
    const auto policy = std::make_shared<const Policy>(
        parse_policy(formatted("[verbs.v]\nargv = ['true']\nlimits.{0} = '{2}'\n"
                               "[principals.p]\nuid = 9\nargv = true\nverbs = ['v']\nmax.{0} = '{1}'",
                               name, ceiling, above))
            .value());
    const Authority authority = Authority::of(policy, 9, "").value();
    const auto asking = [&](const char* value) {
      return json::object{{"argv", json::array{"true"}}, {"limits", json::object{{name, value}}}};
    };
    const auto denied = authority.approve(given(asking(above)));
    ASSERT_FALSE(denied);
    EXPECT_THAT(denied.error().message, ::testing::StartsWith(formatted("limits.{}: the policy allows at most", name)));

    Request expected;
    ASSERT_TRUE(read_request(asking(ceiling), expected));
    for (const json::object& request : {asking(ceiling), {{"argv", json::array{"true"}}}, {{"verb", "v"}}}) {
      if (name == "disk" && request.size() == 1 && request.contains("argv")) continue;  // By default it has none.
      EXPECT_EQ(json_text(field.member.write(authority.approve(given(request)).value().request)),
                json_text(field.member.write(expected)));
    }
  }
}

TEST(Policy, GuestNamesNoHostPathThoughAnyOtherMayPreloadUsr) {
  const json::object preloading{{"argv", json::array{"true"}}, {"preload", json::array{"/usr/bin"}}};
  const auto policy = std::make_shared<const Policy>(parse_policy("principals.p = {uid = 9, argv = true}").value());
  auto approved = Authority::of(policy, 9, "").value().approve(given(preloading));
  EXPECT_TRUE(approved && check_paths(approved.value()));

  const Authority guest = Authority::of_guest(nullptr, ::geteuid(), "").value();
  for (const json::object& request : {preloading, {{"argv", json::array{"true"}}, {"partner", preloading}}}) {
    const auto denied = guest.approve(given(request));
    ASSERT_FALSE(denied);
    EXPECT_THAT(denied.error().message, ::testing::HasSubstr("'guest' may not preload"));
  }
}

}  // namespace
}  // namespace entomb
