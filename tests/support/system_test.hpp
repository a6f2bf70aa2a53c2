#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <list>
#include <optional>

#include "tests/support/document.hpp"
#include "tests/support/process.hpp"
#include "tests/support/test_cgroup.hpp"

namespace entomb::test {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;
using ::testing::StartsWith;

constexpr uid_t root_user = 0;
constexpr uid_t ordinary_user = 43210;
// An ordinary user whose scripts start warm, as a Python program that executes bash.
constexpr uid_t warm_user = 43211;
// An ordinary user whose scripts run as root, on an image that has the host's /usr mounted.
constexpr uid_t inner_root_user = 43212;
// The same, but its scripts run as one of the other users that such a sandbox has.
constexpr uid_t inner_other_user = 43213;

constexpr uid_t first_of_range = 1'900'000'000;

// How a program is started.
struct Launch {
  std::function<void()> prepare;  // Runs in the child, still as root.
  TestCgroup* cgroup = nullptr;   // Default: a new one.
  std::optional<uid_t> user;
  bool undelegated = false;   // The new cgroup belongs to root.
  std::vector<gid_t> groups;  // Supplementary ones.
};

// Drives the entomb program against the real kernel, as the user that is the test's parameter, from a folder of its
// own. Every test ends by checking that no process and no cgroup is left.
class SystemTest : public ::testing::TestWithParam<uid_t> {
 protected:
  void SetUp() override;
  void TearDown() override;

  Process start_program(const Words& argv, const Launch& launch);
  Process start(Words arguments, const Launch& launch = {});
  Finished entomb(Words arguments) { return start(std::move(arguments)).finish(); }

  // `script` under bash, in a job.
  static Words run_words(const std::string& script, Words flags = {});
  static std::string request_line(std::string_view script, std::string_view fields = {});
  Document job(const std::string& script, Words flags = {}, const Launch& launch = {});
  // The results, in the order of their lines.
  std::vector<Document> batch(const std::string& lines, Words flags = {}, const Launch& launch = {});
  // `script` under bash, on the host: the control for a containment test. $ENTOMB names the program.
  Finished outside(const std::string& script, const std::function<void()>& prepare = {});
  // A shell command that runs `program` with Python.
  static std::string python(const std::string& program);

  // In the test's folder, owned by its user. Returns the absolute path.
  std::string write(const std::string& name, std::string_view content, mode_t mode = 0644);
  [[nodiscard]] std::string read(const std::string& name) const;
  [[nodiscard]] std::string path(const std::string& name) const { return folder_ + "/" + name; }
  // That of the program started last.
  TestCgroup& cgroup() { return cgroups_.back(); }
  static uid_t user() { return GetParam(); }
  static bool has_real_users() { return user() == inner_root_user || user() == inner_other_user; }

  // Whether its ordinary user has a range of ids. The host's own files are left as they are.
  bool gives_range_ = has_real_users();

 private:
  static const char* user_inside() { return user() == inner_root_user ? "root" : "1234:1234"; }
  void give_range(uid_t uid) const;

  std::string folder_;
  std::list<TestCgroup> cgroups_;
};

// For Launch::prepare: mount(2), in a new mount namespace that only the child is in.
void mount_privately(const char* source, const char* target, const char* type, unsigned long flags,
                     const char* options);

inline std::string user_name(const ::testing::TestParamInfo<uid_t>& info) {
  if (info.param == warm_user) return "warm";
  if (info.param == inner_root_user) return "inner_root";
  if (info.param == inner_other_user) return "inner_other";
  return info.param == root_user ? "root" : "user";
}

// Defines a suite whose tests run once as root and once as an ordinary user.
#define SYSTEM_SUITE(Name)     \
  struct Name : SystemTest {}; \
  INSTANTIATE_TEST_SUITE_P(As, Name, ::testing::Values(root_user, ordinary_user), user_name)

// The same, and again with jobs that start warm, and with jobs that are root or another user inside.
#define EVERY_WAY_SUITE(Name)  \
  struct Name : SystemTest {}; \
  INSTANTIATE_TEST_SUITE_P(    \
      As, Name, ::testing::Values(root_user, ordinary_user, warm_user, inner_root_user, inner_other_user), user_name)

// For tests that are slow, and in which the user makes no difference.
#define ORDINARY_USER_SUITE(Name) \
  struct Name : SystemTest {};    \
  INSTANTIATE_TEST_SUITE_P(As, Name, ::testing::Values(ordinary_user), user_name)

}  // namespace entomb::test
