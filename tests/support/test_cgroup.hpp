#pragma once

#include <string>
#include <vector>

namespace entomb::test {

// A cgroup beneath the test's own, delegated to one user. All that Entomb starts or makes stays inside it, which lets
// a test see exactly what is left behind. It is also a fence around hogs and fork bombs, should Entomb's limits fail.
class TestCgroup {
 public:
  explicit TestCgroup(uid_t owner);
  TestCgroup(const TestCgroup&) = delete;
  ~TestCgroup();

  // Lowers the fence's limit on memory, or on processes.
  void limit_memory(const std::string& size) const;
  void limit_pids(const std::string& count) const;
  // Moves the calling process in.
  void join() const;
  // With their names, such as "entomb-init".
  [[nodiscard]] std::vector<std::pair<pid_t, std::string>> processes() const;
  [[nodiscard]] std::vector<pid_t> named(std::string_view name) const;
  // Groups that Entomb made for jobs.
  [[nodiscard]] std::vector<std::string> job_groups() const;

 private:
  void set(const std::string& file, const std::string& value) const;

  std::vector<std::string> folders_;
};

}  // namespace entomb::test
