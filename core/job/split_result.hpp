#pragma once

#include <deque>

#include "core/job/job_result.hpp"

namespace entomb {

// A stretch of a result's JSON, in the form in which it is kept.
struct ResultPart {
  // Stored by number, so add to the end.
  enum class Kind {
    json,       // As it is sent.
    text,       // Whole UTF-8 characters of a stream, still to be escaped.
    binary,     // Bytes of a stream, still to be put in base64.
    artifacts,  // JSON of whole artifacts, each in the state `quarantined`.
  };
  static constexpr size_t usual_size = 65535;  // A multiple of three, so that parts in base64 can be joined.

  Kind kind;
  std::string_view bytes;

  // `files` is the state that the job's artifacts are in now.
  void append_json(std::string& out, ArtifactState files) const;
};

// A result as a list of small parts, whose JSON joins up to the result's. That JSON can be six times as large as the
// output in it, so it is never built whole: parts are stored as they are, and turned into JSON as a client reads.
class SplitResult {
 public:
  // Takes time in proportion to the result, but does not copy its output.
  explicit SplitResult(JobResult result);
  SplitResult(const SplitResult&) = delete;

  [[nodiscard]] const std::vector<ResultPart>& parts() const { return parts_; }
  // Of all parts together.
  [[nodiscard]] uint64_t bytes() const { return bytes_; }
  [[nodiscard]] std::string whole_json(ArtifactState files) const;

 private:
  void add_result(JobResult result);
  void add_stream(std::string kept, std::string_view figures);
  void add_artifacts(std::vector<Artifact> artifacts);
  // Cuts `bytes` into parts. What was gathered in `pending_` goes first.
  void add_parts(ResultPart::Kind kind, std::string bytes);

  std::deque<std::string> storage_;  // A deque, because the parts point into its strings.
  std::vector<ResultPart> parts_;
  std::string pending_;  // JSON that is in no part yet.
  uint64_t bytes_ = 0;
};

}  // namespace entomb
