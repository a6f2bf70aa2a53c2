#include "core/job/job_result.hpp"

#include <algorithm>
#include <cstring>

#include "core/base/digest.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {

bool JobResult::hit(std::string_view limit) const { return std::ranges::count(limits_hit, limit) > 0; }

JobResult result_for(const Request& request) {
  // A request that is being refused may hold any bytes, and a result is always valid JSON.
  const auto as_text = [](const std::string& text) { return is_utf8(text) ? text : printable(text); };
  JobResult result{.id = random_hex(10), .key = as_text(request.key), .principal = as_text(request.principal)};
  for (const auto& [name, value] : request.labels) result.labels[as_text(name)] = as_text(value);
  return result;
}

JobResult refusal(const Request& request, Error error) {
  JobResult result = result_for(request);
  result.verdict = Verdict::refused;
  result.error = std::move(error);
  return result;
}

std::string signal_name(int signal) {
  const char* name = ::sigabbrev_np(signal);
  return "SIG" + (name != nullptr ? name : std::to_string(signal));
}

std::string ending_of(const JobResult& result) {
  std::string text(name_of(result.verdict));
  if (result.exit_code) text += formatted(" {}", *result.exit_code);
  if (result.signal) text += " " + signal_name(*result.signal);
  return text;
}

}  // namespace entomb
