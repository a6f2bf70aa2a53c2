#include "tests/soak/tenant.hpp"

#include <cstring>

#include "core/base/format.hpp"

namespace entomb::test {
namespace {

constexpr int unchecked_call = -1;

std::discrete_distribution<size_t> by_weight(std::span<const Trouble> work) {
  std::vector<double> weights;
  for (const Trouble& trouble : work) weights.push_back(trouble.weight);
  return {weights.begin(), weights.end()};
}

}  // namespace

Tenant::Tenant(Line line, std::span<const Trouble> work, uint64_t seed)
    : line_(std::move(line)), work_(work), random_(seed), pick_(by_weight(work)) {}

Document Tenant::call_and_wait(const std::string& method, const std::string& params) {
  line_.call(0, method, params);
  return line_.next();
}

void Tenant::run_each_once() {
  in_order_ = work_.size();
  run_round(work_.size(), 1);
}

void Tenant::run_round(uint64_t count, size_t at_once) {
  sandbox_ = call_and_wait("open", R"({"request": {}})")["/result/id"];
  const Document machine = call_and_wait("open", formatted(R"({{"request": {}}})", machine_request));
  machine_ = machine["/result/id"];
  const Document served = call_and_wait(
      "exec", formatted(R"({{"id": "{}", "request": {{"argv": ["sh", "-c", "{}"]}}}})", machine_, machine_script));
  ASSERT_EQ(served["/result/exit_code"], "0") << machine << served;
  while ((count > 0 || !running_.empty() || unchecked_calls_ > 0) && !::testing::Test::HasFailure()) {
    for (; count > 0 && running_.size() < at_once; --count) start_one();
    // So a cancel finds its job queued, starting, running or done.
    while (!to_cancel_.empty() && random_() % 2 == 0) {
      call_unchecked("cancel", to_cancel_.front());
      to_cancel_.pop_front();
    }
    take(line_.next());
  }
  for (const std::string& id : {sandbox_, machine_})
    EXPECT_EQ(call_and_wait("close", formatted(R"({{"id": "{}"}})", id))["/result/exit_code"], "0");
}

void Tenant::call_unchecked(const std::string& method, const std::string& id) {
  line_.call(unchecked_call, method, formatted(R"({{"id": "{}"}})", id));
  ++unchecked_calls_;
}

void Tenant::start_call(const Trouble& trouble) {
  running_[++calls_] = {&trouble, false};
  const bool is_build = trouble.script == std::string_view("build");
  const std::string about = is_build ? R"("context": "/usr/games")" : formatted(R"("id": "{}")", machine_);
  line_.call(calls_, trouble.script, formatted("{{{}, {}}}", about, trouble.fields));
}

void Tenant::start_one() {
  const bool is_random = in_order_ == 0;
  const Trouble& trouble = work_[is_random ? pick_(random_) : --in_order_];
  if (trouble.way == Trouble::Way::call) return start_call(trouble);
  const bool may_be_cancelled = is_random && random_() % 20 == 0;
  running_[++calls_] = {&trouble, may_be_cancelled};
  const bool is_command = trouble.way == Trouble::Way::command;
  const std::string request =
      formatted(R"({{"argv": ["{}", "-c", {}]{}{}{}}})", trouble.way == Trouble::Way::python ? "python3" : "sh",
                as_json(trouble.script), is_command ? "" : formatted(R"(, "key": "{}")", calls_),
                *trouble.fields != '\0' ? ", " : "", trouble.fields);
  line_.call(calls_, is_command ? "exec" : "run",
             formatted(R"({{{}"announce": {}, "request": {}}})",
                       is_command ? formatted(R"("id": "{}", )", sandbox_) : "", may_be_cancelled, request));
}

void Tenant::take(const Document& message) {
  if (message["/method"] == "accepted") return to_cancel_.push_back(message["/params/id"]);
  if (message["/method"] != "(absent)") return;  // A build tells of its steps.
  if (message.number("/id") == unchecked_call) return void(--unchecked_calls_);
  const auto [trouble, may_be_cancelled] = running_.extract(message.number("/id")).mapped();
  ++ended;
  if (trouble->way == Trouble::Way::call) {
    EXPECT_EQ(message["/error"] == "(absent)" ? "answered" : message["/error/data/code"], trouble->ending) << message;
    if (trouble->script != std::string_view("fork")) return;
    EXPECT_EQ(message["/result/state"], "open") << message;
    return call_unchecked("close", message["/result/id"]);
  }
  const std::string verdict = message["/result/verdict"];
  ++verdicts[verdict == "(absent)" ? message["/error/data/code"] : verdict];
  if (verdict == "(absent)") {
    EXPECT_EQ(message["/error/data/code"], trouble->ending) << trouble->script << message;
    return;
  }
  const Document result(message["/result"]);
  if (may_be_cancelled && verdict == "cancelled") return;
  EXPECT_EQ(result.ending() + " " + result["/limits_hit"], trouble->ending) << trouble->script << result;
  // A cancel can also stop the collecting that follows an exit.
  EXPECT_TRUE(may_be_cancelled || result["/error"] == "null") << result;
  EXPECT_TRUE(std::strstr(trouble->script, "ok") == nullptr || result.out() == "ok") << result;
}

}  // namespace entomb::test
