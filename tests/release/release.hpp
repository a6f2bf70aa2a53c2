// The files in v1/ were written by commit e92651c, or for it, and those in v2/ by 3e90bbd. They must never change.

#pragma once

#include "core/text/json.hpp"
#include "tests/server/server_test.hpp"

namespace entomb::test {

// `name` is like "v1/jobs.json".
std::string released_path(const std::string& name);
std::string released_file(const std::string& name);
std::vector<json::value> released_lines(const std::string& name);

// A later release may add fields to an object, and nothing else. For a value that differs from run to run, `old` has
// "(number)", "(text)" or "(any)". An array that ends with "(more)" may go on in any way.
void expect_all_of(const json::value& old, const json::value& now, const std::string& place);
void expect_lines_hold(const std::string& old, const std::string& now);

// A recorded conversation is a file with one step on each line. A step with a `name` starts a job, and later steps
// have `$NAME` for that job's id. `take_step` does a step again, and returns what is to match its `answers`.
void expect_same_answers(const std::string& file, const std::function<json::array(const json::value&)>& take_step);

// The test's folder has a released state folder as `state`. Its files and results were to be kept for ten years.
class ReleasedStateTest : public ServerTest {
 protected:
  void serve_it(Words flags = {});
  // Through the server: the release's listing of jobs, their results, the audit trail and the quarantine's listing.
  void expect_records_of(const std::string& release);
};

// The folder also has a copy of v2/, which any user can read.
class SecondReleaseTest : public ReleasedStateTest {
 protected:
  void SetUp() override;
};

}  // namespace entomb::test
