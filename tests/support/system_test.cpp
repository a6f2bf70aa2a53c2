#include "tests/support/system_test.hpp"

#include <grp.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <filesystem>

#include "core/base/files.hpp"
#include "core/base/format.hpp"

namespace entomb::test {

namespace fs = std::filesystem;

// It undoes what Python does to signals. A job with `explain` always starts cold.
constexpr const char* become_bash = R"(import os, signal, sys
assert "/dump\n" in open("/proc/self/maps").read() or "dns" in open("/etc/nsswitch.conf").read(), "it has not started warm"
for number in signal.SIGPIPE, signal.SIGXFSZ: signal.signal(number, signal.SIG_DFL)
os.execvp("bash", ["bash", "-c", sys.argv[1]]))";

void mount_privately(const char* source, const char* target, const char* type, unsigned long flags,
                     const char* options) {
  require(::unshare(CLONE_NEWNS) == 0 && ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
              ::mount(source, target, type, flags, options) == 0,
          "cannot mount");
}

void SystemTest::SetUp() {
  ASSERT_EQ(::geteuid(), 0U) << "the system tests start as root, to be both root and an ordinary user";
  folder_ = "/tmp/entomb-test-XXXXXX";
  ASSERT_NE(::mkdtemp(folder_.data()), nullptr);
  ASSERT_EQ(::chown(folder_.c_str(), user(), user()), 0);
  ASSERT_EQ(::chmod(folder_.c_str(), 0755), 0);
  if (!has_real_users()) return;
  write("image/root/.profile", "");
  for (const std::string name : {"bin", "lib", "lib64"}) fs::create_symlink("usr/" + name, path("image/" + name));
}

void SystemTest::TearDown() {
  for (const TestCgroup& group : cgroups_) {
    EXPECT_THAT(group.processes(), IsEmpty());
    EXPECT_THAT(group.job_groups(), IsEmpty());
  }
  // Not remove_all, which cannot take very deep trees.
  if (!folder_.empty()) Process({"/bin/rm", "-rf", "--one-file-system", folder_}, [] {}).finish();
}

// In the child. newuidmap serves only a user that has a name.
void SystemTest::give_range(uid_t uid) const {
  const std::string range = formatted("{}:{}:65536\n", uid, first_of_range);
  const std::string accounts = read_file("/etc/passwd").value() + formatted("tester:x:{0}:{0}::/:/bin/sh\n", uid);
  for (const auto& [target, text] :
       {std::pair{"/etc/subuid", range}, {"/etc/subgid", range}, {"/etc/passwd", accounts}}) {
    std::string source = folder_ + ".XXXXXX";
    const Fd file(::mkstemp(source.data()));
    require(write_all(file.get(), text, source) && ::fchmod(file.get(), 0644) == 0, "cannot write an account");
    mount_privately(source.c_str(), target, nullptr, MS_BIND, nullptr);
    ::unlink(source.c_str());
  }
}

Process SystemTest::start_program(const Words& argv, const Launch& launch) {
  const uid_t uid = launch.user.value_or(user());
  const TestCgroup& group =
      launch.cgroup != nullptr ? *launch.cgroup : cgroups_.emplace_back(launch.undelegated ? 0 : uid);
  return {argv, [&] {
            group.join();
            ::clearenv();
            ::setenv("PATH", "/usr/bin:/bin", 1);
            ::setenv("HOME", folder_.c_str(), 1);
            ::umask(022);
            require(::chdir(folder_.c_str()) == 0, "chdir");
            if (gives_range_ && uid == user() && uid != root_user) give_range(uid);
            if (launch.prepare) launch.prepare();
            require(::setgroups(launch.groups.size(), launch.groups.data()) == 0 && ::setgid(uid) == 0 &&
                        ::setuid(uid) == 0,
                    "cannot change user");
          }};
}

Process SystemTest::start(Words arguments, const Launch& launch) {
  arguments.insert(arguments.begin(), ENTOMB_PROGRAM);
  return start_program(arguments, launch);
}

Words SystemTest::run_words(const std::string& script, Words flags) {
  flags.insert(flags.begin(), "run");
  if (has_real_users())
    flags.insert(flags.end(),
                 {"--user", user_inside(), "--image", "./image", "--mount", "/usr", "--mount", "/etc/alternatives"});
  if (user() == warm_user) {
    flags.insert(flags.end(), {"--warm-python", "colorsys,signal", "--", "python3", "-c", become_bash, script});
  } else {
    flags.insert(flags.end(), {"--", "bash", "-c", script});
  }
  return flags;
}

std::string SystemTest::request_line(std::string_view script, std::string_view fields) {
  if (has_real_users()) {
    return test::request_line(
        script, formatted(R"("user": "{}", "image": "./image", "mounts": [{{"from": "/usr"}}]{}{})", user_inside(),
                          fields.empty() ? "" : ", ", fields));
  }
  if (user() != warm_user) return test::request_line(script, fields);
  return formatted(R"({{"warm": {{"python": ["colorsys", "signal"]}}, "argv": ["python3", "-c", {}, {}]{}{}}})"
                   "\n",
                   as_json(become_bash), as_json(script), fields.empty() ? "" : ", ", fields);
}

Document SystemTest::job(const std::string& script, Words flags, const Launch& launch) {
  flags.emplace_back("--json");
  const Finished finished = start(run_words(script, std::move(flags)), launch).finish();
  EXPECT_THAT(finished.err, Not(HasSubstr("Sanitizer")));
  return Document(finished.out.empty() ? finished.err : finished.out);
}

std::vector<Document> SystemTest::batch(const std::string& lines, Words flags, const Launch& launch) {
  flags.insert(flags.begin(), {"batch", write("batch.jsonl", lines)});
  const Finished finished = start(std::move(flags), launch).finish();
  auto results = Document::lines(finished.out);
  std::sort(results.begin(), results.end(), [](auto& a, auto& b) { return a.number("/line") < b.number("/line"); });
  const bool all_succeeded =
      std::all_of(results.begin(), results.end(), [](auto& result) { return result.ending() == "exited 0"; });
  EXPECT_EQ(finished.status, all_succeeded ? 0 : 1) << finished.err;
  EXPECT_THAT(finished.err, Not(HasSubstr("Sanitizer")));
  return results;
}

Finished SystemTest::outside(const std::string& script, const std::function<void()>& prepare) {
  const auto offer_program = [&] {
    if (prepare) prepare();
    ::dup2(::open(ENTOMB_PROGRAM, O_PATH | O_CLOEXEC), 19);
    ::setenv("ENTOMB", "/proc/self/fd/19", 1);
  };
  return start_program({"/bin/bash", "-c", script}, {.prepare = offer_program}).finish();
}

std::string SystemTest::python(const std::string& program) {
  return "python3 -Ic \"$(cat <<'END'\n" + program + "\nEND\n)\"";
}

std::string SystemTest::write(const std::string& name, std::string_view content, mode_t mode) {
  const fs::path file = path(name);
  fs::create_directories(file.parent_path());
  EXPECT_TRUE(write_all(open_at(AT_FDCWD, file, O_WRONLY | O_CREAT | O_TRUNC, 0600).value().get(), content, name));
  for (fs::path at = file; at != folder_; at = at.parent_path()) EXPECT_EQ(::chown(at.c_str(), user(), user()), 0);
  ::chmod(file.c_str(), mode);
  return file;
}

std::string SystemTest::read(const std::string& name) const {
  const auto content = read_file(path(name));
  return content ? content.value() : content.error().message;
}

}  // namespace entomb::test
