#include "core/job/split_result.hpp"

#include <boost/algorithm/string/replace.hpp>

#include "core/base/format.hpp"
#include "core/job/result_json.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

using PartKind = ResultPart::Kind;

// Output up to this size goes into the JSON around it, so that a usual result is a single part.
constexpr size_t small_output = 4096;

// No path can hold this, since a quote in a path is escaped.
std::string state_member(ArtifactState state) {
  return formatted(R"("state":"{}")", artifact_state_names[static_cast<size_t>(state)]);
}

}  // namespace

void ResultPart::append_json(std::string& out, ArtifactState files) const {
  switch (kind) {
    case Kind::json:
      out += bytes;
      return;
    case Kind::text: {
      const std::string quoted = json_text(json::value(bytes));
      out.append(quoted, 1, quoted.size() - 2);
      return;
    }
    case Kind::binary:
      out += to_base64(bytes);
      return;
    case Kind::artifacts:
      out += boost::replace_all_copy(std::string(bytes), state_member(ArtifactState::quarantined), state_member(files));
      return;
  }
}

SplitResult::SplitResult(JobResult result) {
  add_result(std::move(result));
  add_parts(PartKind::json, std::exchange(pending_, {}));
}

void SplitResult::add_result(JobResult result) {
  const json::object outline = outline_of(result);
  const char* separator = "{";
  for (const auto& [key, value] : outline) {
    const std::string_view name = key;
    pending_ += formatted("{}\"{}\":", std::exchange(separator, ","), name);
    if (name == "stdout" || name == "stderr") {
      add_stream(std::move((name == "stdout" ? result.out : result.err).kept), json_text(value));
    } else if (name == "artifacts") {
      add_artifacts(std::move(result.artifacts));
    } else if (name == "partner") {
      add_result(std::move(*result.partner));
    } else {
      pending_ += json_text(value);
    }
  }
  pending_ += '}';
}

// `figures` is a JSON object, which the kept bytes join as its first member.
void SplitResult::add_stream(std::string kept, std::string_view figures) {
  const PartKind kind = is_utf8(kept) ? PartKind::text : PartKind::binary;
  pending_ += kind == PartKind::text ? R"({"text":")" : R"({"base64":")";
  if (kept.size() <= small_output) {
    ResultPart{kind, kept}.append_json(pending_, {});
  } else {
    add_parts(kind, std::move(kept));
  }
  pending_.append("\",").append(figures.substr(1));
}

void SplitResult::add_artifacts(std::vector<Artifact> artifacts) {
  pending_ += '[';
  std::string some;
  const char* separator = "";
  for (Artifact& artifact : artifacts) {
    artifact.state = ArtifactState::quarantined;
    const std::string one = std::exchange(separator, ",") + json_text(to_json(artifact));
    if (some.size() + one.size() > ResultPart::usual_size) add_parts(PartKind::artifacts, std::exchange(some, {}));
    some += one;
  }
  if (!some.empty()) add_parts(PartKind::artifacts, std::move(some));
  pending_ += ']';
}

void SplitResult::add_parts(PartKind kind, std::string bytes) {
  if (!pending_.empty()) add_parts(PartKind::json, std::exchange(pending_, {}));
  bytes_ += bytes.size();
  for (std::string_view rest = storage_.emplace_back(std::move(bytes)); !rest.empty();) {
    std::string_view part = rest.substr(0, ResultPart::usual_size);
    if (kind == PartKind::text) part.remove_suffix(unfinished_character(part));
    parts_.push_back({kind, part});
    rest.remove_prefix(part.size());
  }
}

std::string SplitResult::whole_json(ArtifactState files) const {
  std::string text;
  for (const ResultPart& part : parts_) part.append_json(text, files);
  return text;
}

}  // namespace entomb
