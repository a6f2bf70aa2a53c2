#include "cli/job/tally.hpp"

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {

void Tally::add(const JobResult& result, uint64_t line) {
  ++total_;
  if (result.from_records) ++from_records_;
  ++(result.succeeded() ? succeeded_ : failures_[result.verdict]);
  if (result.succeeded() || line > first_failed_line_) return;
  first_failed_line_ = line;
  first_error_ = result.error ? ": " + result.error->message : "";
  if (const std::string_view verdict = name_of(result.verdict); result.from_records && can_be_retried(verdict))
    first_error_ += formatted(" (from the records; --retry {} runs it again)", verdict);
}

std::string Tally::progress(size_t unfinished) const {
  return formatted("{}/{} done, {} failed, {}s", total_, total_ + unfinished, total_ - succeeded_,
                   std::chrono::duration_cast<std::chrono::seconds>(Clock::now() - start_).count());
}

std::string Tally::summary() const {
  std::string text = formatted("{} in {:.2f}s: {} succeeded", counted(total_, "job"),
                               std::chrono::duration<double>(Clock::now() - start_).count(), succeeded_);
  for (const auto& [verdict, count] : failures_) {
    text += formatted(", {} {}", count, verdict == Verdict::exited ? "failed" : name_of(verdict));
  }
  if (from_records_ > 0) text += formatted(" ({} from earlier records, not run again)", from_records_);
  return failures_.empty() ? text : formatted("{}; first on line {}{}", text, first_failed_line_, first_error_);
}

}  // namespace entomb::cli
