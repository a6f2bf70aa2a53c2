// Goes through the request's table, and does what each denial says as an operator would.
#include <gmock/gmock.h>

#include <filesystem>

#include "core/base/format.hpp"
#include "core/job/request_json.hpp"
#include "core/policy/authority.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

struct GrantSample {
  std::string fields;   // Members of a JSON object, in which the row's field needs a grant.
  std::string context;  // What the field cannot do without.
  std::string entry;    // A ceiling, for a limit that has none by default.
};

GrantSample sample_for(const RequestField& field) {
  const std::string repo = R"("repo": {"url": "https://git.test/app")";
  const std::string image = R"("image": "docker://images.test/app:1")";
  const std::map<std::string_view, GrantSample> samples{
      {"argv", {R"("argv": ["true"])"}},
      {"verb", {R"("verb": "v")"}},
      {"stdin", {R"("stdin": {"path": "/absent/file"})"}},
      {"inputs", {R"("inputs": [{"path": "/absent/one"}, {"path": "/absent/two"}])"}},
      {"mounts", {R"("mounts": [{"from": "/absent/tools"}])"}},
      {"overlays", {R"("overlays": [{"from": "/absent/tools"}])"}},
      {"repo.url", {repo + "}"}},
      {"repo.submodules", {repo + R"(, "submodules": true})", repo + "}"}},
      {"repo.credential", {repo + R"(, "credential": "/absent/token"})", repo + "}"}},
      {"repo.addresses", {repo + R"(, "addresses": ["10.0.0.5", "fd00::5"]})", repo + "}"}},
      {"scratch", {R"("scratch": "/absent/disk")"}},
      {"network.allow", {R"("network": {"allow": ["*.example.test:443"]})"}},
      {"network.group", {R"("network": {"group": "task"})"}},
      {"waive", {R"("waive": ["cpu", "pids"])"}},
      {"warm.python", {R"("warm": {"python": ["os.path"]})"}},
      {"image", {image}},
      {"image_credential", {image + R"(, "image_credential": "/absent/login")", image}},
      {"image_addresses", {image + R"(, "image_addresses": ["10.0.0.5"])", image}},
      {"user", {R"("user": "root")"}},
      {"save", {image + R"(, "save": "built")", image}},
      {"caches", {R"("caches": [{"name": "pip", "to": "/c"}])"}},
      {"volumes",
       {R"("limits": {"disk": 1048576}, "volumes": [{"name": "data", "to": "/v"}])", R"("limits": {"disk": 1048576})"}},
      {"partner", {R"("partner": {"argv": ["true"]})"}},
      {"preload", {R"("preload": ["/absent/data"])"}}};
  // A value above the default, and perhaps a ceiling.
  const std::map<std::string_view, std::pair<std::string, std::string>> limits{
      {"wall", {"2h", ""}},
      {"idle", {"1h", ""}},
      {"grace", {"1500ms", ""}},
      {"linger", {"3s", "2s"}},
      {"memory", {"3GiB", ""}},
      {"stack", {"unlimited", ""}},
      {"workspace", {"2GiB", ""}},
      {"artifacts", {"1000000001", ""}},
      {"output", {"2MiB", ""}},
      {"traffic", {"11GiB", ""}},
      {"pids", {"2000", ""}},
      {"files", {"300000", ""}},
      {"artifact_files", {"20000", ""}},
      {"connections", {"65", ""}},
      {"disk", {"2MiB", ""}},
      {"cpu", {"2s", "1s"}},
      {"cores", {"0-1", "0"}},
      {"cpus", {"2", "1.5"}},
      {"on_output_limit", {"truncate", "kill"}},
      {"on_memory_limit", {"kill_process", "kill"}}};
  if (!field.is_limit()) return samples.at(field.path);
  const auto& [value, ceiling] = limits.at(field.name());
  return {.fields = formatted(R"("limits": {{"{}": "{}"}})", field.name(), value),
          .entry = ceiling.empty() ? "" : formatted("max.{} = '{}'\n", field.name(), ceiling)};
}

// A row that is among these and has no sample fails each test.
std::vector<const RequestField*> fields_with_grants() {
  std::vector<const RequestField*> fields;
  for (const RequestField& field : request_fields()) {
    if (field.needs.list_grants != nullptr || field.needs.visit_paths != nullptr || field.is_limit())
      fields.push_back(&field);
  }
  return fields;
}

GivenRequest request_with(const std::string& fields, RequestKind kind = RequestKind::job) {
  json::object object = parse_json("{" + fields + "}").value().as_object();
  if (kind == RequestKind::job && !object.contains("verb")) object["argv"] = json::array{"true"};
  GivenRequest read;
  EXPECT_TRUE(read_request(object, read)) << fields;
  return read;
}

// The text of a policy, in which team-a starts with no grant.
struct EditedPolicy {
  std::string entry;
  std::string verb;

  [[nodiscard]] Policy parsed() const {
    const std::string text = "[verbs.v]\nargv = ['true']\n" + verb + "[principals.team-a]\nuid = 9\n" + entry +
                             "[principals.rival]\ninputs = ['/rival']\n";
    auto policy = parse_policy(text);
    EXPECT_TRUE(policy) << policy.error().message << "\n" << text;
    return policy ? policy.value() : parse_policy("principals.team-a.uid = 9").value();
  }
  [[nodiscard]] Authority authority() const { return Authority::of(std::make_shared<Policy>(parsed()), 9, "").value(); }

  // As a server does with a request.
  [[nodiscard]] Result<Authority::Approved> judge(const GivenRequest& asked,
                                                  RequestKind kind = RequestKind::job) const {
    ENTOMB_LET(Authority::Approved approved, authority().approve(asked, kind));
    ENTOMB_TRY(check_paths(approved));
    return approved;
  }

  // The advice reads "add `LINE` to ...", "add `ITEM` to `KEY` in ..." or "set `LINE` in `KEY` in ...".
  void follow(const Error& denial) {
    SCOPED_TRACE(denial.message);
    EXPECT_TRUE(denial.is(ErrorCode::denied));
    EXPECT_THAT(denial.message, HasSubstr("'team-a'"));
    EXPECT_THAT(denial.message, Not(HasSubstr("rival")));
    const std::vector<std::string> parts = split(denial.fix, '`');
    ASSERT_THAT(parts.size(), ::testing::AnyOf(3, 5));
    std::string& table = parts.back().find("verb's") != std::string::npos ? verb : entry;
    if (parts.size() == 3) {
      table += parts[1] + "\n";
    } else if (parts[0].ends_with("add ")) {
      table.insert(table.find('[', table.find(parts[3] + " = ")) + 1, parts[1] + ", ");
    } else {
      const std::string line = parts[3] + "." + parts[1];
      const size_t start = table.find(line.substr(0, line.find('=')));
      table.replace(start, table.find('\n', start) - start, line);
    }
  }

  // Follows denials until `attempt` succeeds, and returns the fields that they were about.
  template <class Attempt>
  std::set<std::string> allow(const Attempt& attempt) {
    std::set<std::string> fields;
    for (int edits = 0; edits < 5; ++edits) {
      const auto outcome = attempt();
      if (outcome) return fields;
      fields.insert(outcome.error().field);
      follow(outcome.error());
    }
    ADD_FAILURE() << "the advice does not help:\n" << entry << verb;
    return fields;
  }
  std::set<std::string> allow_request(const std::string& fields, RequestKind kind = RequestKind::job) {
    return allow([&] { return judge(request_with(fields, kind), kind); });
  }
};

// It grants all that the sample needs apart from the field itself.
EditedPolicy policy_without(const RequestField& field, RequestKind kind) {
  const GrantSample sample = sample_for(field);
  EditedPolicy policy{sample.entry};
  if (kind == RequestKind::sandbox) policy.entry += "argv = true\n";
  if (field.path != "argv") policy.allow_request(sample.context, kind);
  return policy;
}

std::set<std::string> only(std::string_view field) { return {std::string(field)}; }

TEST(Grants, EachFieldIsDeniedUntilItsLineIsPasted) {
  for (const RequestField* field : fields_with_grants()) {
    for (const RequestKind kind : {RequestKind::job, RequestKind::sandbox}) {
      if (!field->belongs_to(kind)) continue;
      SCOPED_TRACE(field->path);
      EXPECT_EQ(policy_without(*field, kind).allow_request(sample_for(*field).fields, kind), only(field->path));
    }
  }
}

TEST(Grants, EachKindOfRepositoryAndImageHasItsLine) {
  const std::pair<const char*, const char*> cases[] = {
      {"repo.url", R"("repo": {"url": "/absent/repo"})"},
      {"repo.url", R"("repo": {"url": "http://[fd00::5]:8080/a[1]*"})"},
      {"image", R"("image": "base:1")"},
      {"image", R"("image": "/absent/root")"},
      {"image", R"("image": "oci:/absent/layout:1")"},
      {"image", R"("image": "docker://[fd00::5]:5000/app:1")"},
      {"image", R"("image": "docker://debian:12")"}};
  for (const auto& [field, fields] : cases)
    EXPECT_EQ(EditedPolicy{"argv = true\n"}.allow_request(fields), only(field)) << fields;
}

TEST(Grants, PartnerNeedsWhatAJobDoes) {
  for (const RequestField* field : fields_with_grants()) {
    if (!field->belongs_to(RequestKind::job) || field->path == "argv" || field->path == "partner") continue;
    SCOPED_TRACE(field->path);
    EditedPolicy policy = policy_without(*field, RequestKind::job);
    policy.entry += "partner = true\n";
    policy.verb = "accepts = ['stdin']\n";
    const std::string argv = field->path == "verb" ? "" : R"("argv": ["true"], )";
    EXPECT_EQ(policy.allow_request(formatted(R"("partner": {{{}{}}})", argv, sample_for(*field).fields)),
              only(formatted("partner.{}", field->path)));
  }
}

TEST(Grants, ReloadThatTakesALineBackEndsTheUseOfASandbox) {
  for (const RequestField* field : fields_with_grants()) {
    if (!field->belongs_to(RequestKind::sandbox)) continue;
    SCOPED_TRACE(field->path);
    const std::string fields = sample_for(*field).fields;
    EditedPolicy without = policy_without(*field, RequestKind::sandbox);
    EditedPolicy with = without;
    with.allow_request(fields, RequestKind::sandbox);
    const Authority opener = with.authority();
    const OpenedSandbox sandbox =
        opener.note_opening(opener.approve(request_with(fields, RequestKind::sandbox), RequestKind::sandbox).value());

    EXPECT_TRUE(with.authority().may_still_use(sandbox)) << "a reload that changes nothing";
    const Result<> use = without.authority().may_still_use(sandbox);
    ASSERT_EQ(use.has_value(), field->needs.ceiling == FieldNeeds::Ceiling::each_command);
    if (use) continue;
    // Submodules and their repository take from one list, and the first field to do so is named.
    const std::string_view named = field->path == "repo.submodules" ? "repo.url" : field->path;
    EXPECT_THAT(use.error().cause(), ::testing::EndsWith(formatted("this sandbox's {}", named)));
    without.allow([&] { return without.authority().may_still_use(sandbox); });
  }
}

TEST(Grants, ReloadThatOnlyWidensAGrantTakesNothingBack) {
  const auto survives = [](const std::string& fields, const std::string& before, const std::string& after) {
    const Authority opener = EditedPolicy{"argv = true\nmax_open = 1\n" + before + "\n"}.authority();
    const OpenedSandbox sandbox =
        opener.note_opening(opener.approve(request_with(fields, RequestKind::sandbox), RequestKind::sandbox).value());
    return EditedPolicy{"argv = true\nmax_open = 1\n" + after + "\n"}.authority().may_still_use(sandbox).has_value();
  };
  const std::string cache = R"("caches": [{"name": "ci-1", "to": "/c"}])";
  EXPECT_TRUE(survives(cache, "caches = ['ci-1']", "caches = ['ci-*']"));
  EXPECT_TRUE(survives(cache, "caches = ['ci-*']", "caches = ['*']"));
  EXPECT_FALSE(survives(cache, "caches = ['ci-*']", "caches = ['ci-?']"));
  EXPECT_TRUE(survives(R"("image": "mini")", "images = ['mini']", "images = ['*']"));
  EXPECT_TRUE(survives(R"("inputs": [{"path": "/absent/a"}])", "inputs = ['/absent/a']", "inputs = ['/absent/*']"));
  const std::string digest = "sha256:" + std::string(64, 'a');
  EXPECT_FALSE(survives(R"("image": ")" + digest + '"', "images = ['" + digest + "']", "images = ['*']"));
}

TEST(Grants, ReloadIsHonouredWhenAJobStoresOrItsFilesAreAdopted) {
  EditedPolicy policy{"argv = true\n"};
  EXPECT_EQ(policy.allow([&] { return policy.authority().may_still_save({}, "built"); }), only("save"));
  EXPECT_EQ(policy.allow([&] { return policy.authority().may_still_replace_cache({}, "pip"); }), only("caches"));
  for (const char* repo : {"/absent/repo", "https://git.test/app"})
    EXPECT_EQ(policy.allow([&] { return policy.authority().may_adopt("", repo); }), only("repo.url"));
  EXPECT_EQ(policy.allow([&] { return policy.authority().may_adopt("v", ""); }), only("verb"));
  EXPECT_EQ(policy.allow([&] { return policy.authority().may_still_save({.verb = "v"}, "built"); }), only("save"));
}

TEST(Grants, VerbTakesAFieldOnceItsLineIsPasted) {
  using WithVerb = RequestField::WithVerb;
  for (const RequestField& field : request_fields()) {
    SCOPED_TRACE(field.path);
    const RequestKind kind = field.belongs_to(RequestKind::job) ? RequestKind::job : RequestKind::sandbox;
    GivenRequest asked =
        request_with(field.path == "env" ? R"("verb": "v", "env": {"A": "", "B": ""})" : R"("verb": "v")");
    asked.mark(field);
    EditedPolicy policy{"verbs = ['v']\nmax_open = 1\n"};
    if (field.with_verb == WithVerb::verb) {
      const auto denied = policy.judge(asked, kind);
      ASSERT_FALSE(denied);
      EXPECT_EQ(denied.error().fix, "only the verb's entry in the policy can set it");
      continue;
    }
    EXPECT_EQ(policy.allow([&] { return policy.judge(asked, kind); }),
              field.with_verb == WithVerb::caller ? std::set<std::string>() : only(field.path));
    EXPECT_THAT(policy.verb, Not(HasSubstr("\"env\""))) << "that would let the caller run any command";
  }
}

TEST(Grants, NoVerbBorrowsWhatAnotherWasGiven) {
  for (const RequestField* field : fields_with_grants()) {
    const bool may_be_a_verbs = field->with_verb == RequestField::WithVerb::verb ||
                                field->with_verb == RequestField::WithVerb::verb_or_accepted;
    if (!may_be_a_verbs || !field->belongs_to(RequestKind::sandbox)) continue;
    Policy policy = EditedPolicy{"verbs = ['*']\nmax_open = 1\n"}.parsed();
    policy.verbs["privileged"].fields = request_with(sample_for(*field).fields);
    policy.verbs["v"].fields = request_with(sample_for(*field).context);
    const Authority authority = Authority::of(std::make_shared<Policy>(policy), 9, "").value();
    const GivenRequest privileged = request_with(R"("verb": "privileged")");
    const OpenedSandbox sandbox = authority.note_opening(authority.approve(privileged, RequestKind::sandbox).value());

    EXPECT_TRUE(authority.approve(privileged, RequestKind::command, &sandbox)) << field->path;
    const auto other = authority.approve(request_with(R"("verb": "v")"), RequestKind::command, &sandbox);
    const bool is_lent = field->is_limit() || field->path == "image_addresses";
    EXPECT_EQ(other ? "" : other.error().field, is_lent ? "" : field->path);
  }
}

TEST(Grants, GuestGetsNoHostPathAndNoNetwork) {
  const Authority guest = Authority::of_guest(nullptr, ::geteuid(), "").value();
  const std::set<std::string_view> granted{"argv", "warm.python", "user", "caches", "partner"};
  for (const RequestField* field : fields_with_grants()) {
    if (field->is_limit()) continue;
    const auto outcome = guest.approve(request_with(sample_for(*field).fields));
    EXPECT_EQ(outcome.has_value(), granted.contains(field->path)) << field->path;
    if (outcome) continue;
    EXPECT_THAT(outcome.error().message, ::testing::AllOf(HasSubstr("'guest' may not"), HasSubstr("with --policy")));
  }
}

GivenRequest mounting(const std::string& path) { return GivenRequest::from({.argv = {"true"}, .mounts = {{path}}}); }

TEST(Grants, PastedLineGrantsOnlyWhatWasAskedFor) {
  for (const char* name : {"*", "**", "?", "[a-z]", "\\a", "a\", \"/", "a` to `inputs", "é'"}) {
    SCOPED_TRACE(name);
    EditedPolicy policy{"argv = true\n"};
    const auto denied = policy.judge(mounting(formatted("/absent/{}", name)));
    ASSERT_FALSE(denied);
    policy.follow(denied.error());
    EXPECT_TRUE(policy.judge(mounting(formatted("/absent/{}", name))));
    EXPECT_FALSE(policy.judge(mounting("/absent/a")));
  }
  for (const std::string& name : {std::string("a\"]\nroot = true"), std::string("\xff"), std::string(5000, 'a')}) {
    const auto denied = EditedPolicy{"argv = true\n"}.judge(mounting("/absent/" + name));
    ASSERT_FALSE(denied);
    EXPECT_EQ(denied.error().fix, "that takes an item of `mounts` in its entry in the policy");
    EXPECT_EQ(printable(denied.error().message), denied.error().message);
  }
}

TEST(Grants, DenialTellsNothingOfLinksVerbsOrOtherPrincipals) {
  const std::string link = formatted("{}entomb-link-{}", ::testing::TempDir(), ::getpid());
  std::filesystem::create_symlink("/etc/passwd", link);
  const auto through_link = EditedPolicy{"argv = true\n"}.judge(mounting(link));
  std::filesystem::remove(link);
  ASSERT_FALSE(through_link);
  EXPECT_THAT(through_link.error().message, Not(HasSubstr("passwd")));

  const auto policy = std::make_shared<const Policy>(EditedPolicy().parsed());
  for (const char* name : {"rival", "absent"}) {
    EXPECT_EQ(
        Authority::of(policy, 9, name).error().message,
        formatted("principal: 'team-a' may not act for '{0}'; add `acts_for = [\"{0}\"]` to its entry in the policy",
                  name));
  }
  for (const char* name : {"v", "absent"}) {
    EXPECT_EQ(
        EditedPolicy().judge(GivenRequest::from({.verb = name})).error().message,
        formatted("verb: 'team-a' may not run a verb named '{0}'; add `verbs = [\"{0}\"]` to its entry in the policy, "
                  "which must define that verb",
                  name));
  }
}

TEST(Grants, AdviceChangesAKeyThatTheEntryHas) {
  const auto advice_under = [](const std::string& entry, const std::string& fields) {
    return EditedPolicy{"argv = true\n" + entry + "\n"}.judge(request_with(fields)).error().fix;
  };
  EXPECT_EQ(advice_under("root = false", R"("user": "root")"), "set `root = true` in its entry in the policy");
  EXPECT_EQ(advice_under("waive = []", R"("waive": ["cpu"])"), "add `\"cpu\"` to `waive` in its entry in the policy");
  EXPECT_EQ(advice_under("max = { wall = '1m' }", R"("limits": {"pids": 2000})"),
            "set `pids = 2000` in `max` in its entry in the policy");
}

}  // namespace
}  // namespace entomb
