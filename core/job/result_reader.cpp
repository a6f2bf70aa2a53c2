#include <algorithm>
#include <csignal>

#include "core/base/format.hpp"
#include "core/job/result_json.hpp"
#include "core/text/fields.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

template <class Enum>
Enum read_name(const Field& field, std::span<const std::string_view> names) {
  const auto found = std::find(names.begin(), names.end(), field.text());
  if (found == names.end()) field.fail("is unknown to this release");
  return static_cast<Enum>(found == names.end() ? 0 : found - names.begin());
}

uint64_t count_in(const Field& field) {
  uint64_t count = 0;
  field.read(count);
  return count;
}

Output read_output(const Field& field) { return {field.bytes(), count_in(field["bytes"]), count_in(field["head"])}; }

std::vector<Denial> read_denials(const Field& field) {
  std::vector<Denial> denials;
  for (const Field& item : field.items())
    denials.push_back({item["kind"].text(), item["what"].text(), count_in(item["count"]), item["fix"].text()});
  return denials;
}

Usage read_usage(const Field& field) {
  const auto time = [&](std::string_view name) { return Duration(count_in(field[name])); };
  return {time("wall_ns"),
          time("user_ns"),
          time("system_ns"),
          Size{count_in(field["peak_memory_bytes"])},
          time("queue_ns"),
          time("setup_ns"),
          Size{count_in(field["max_rss_bytes"])}};
}

}  // namespace

// Fields of later releases are ignored.
Result<JobResult> read_result(const json::value& document) {
  std::optional<Error> error;
  const Field root(document, error);
  JobResult result{.id = root["id"].text(),
                   .verdict = read_name<Verdict>(root["verdict"], verdict_names),
                   .out = read_output(root["stdout"]),
                   .err = read_output(root["stderr"]),
                   .usage = read_usage(root["usage"])};
  root["key"].read(result.key);
  root["principal"].read(result.principal);
  root["labels"].read(result.labels);
  root["request_digest"].read(result.request_digest);
  if (root["exit_code"]) result.exit_code = static_cast<int>(count_in(root["exit_code"]));
  for (int signal = 1; root["signal"] && signal < NSIG; ++signal) {
    if (signal_name(signal) == root["signal"].text()) result.signal = signal;
  }
  if (const Field cause = root["error"]) result.error = Error{cause["code"].text(), cause["message"].text()};
  root["limits_hit"].read(result.limits_hit);
  root["enforced"].read(result.enforced);
  root["waived"].read(result.waived);
  root["warnings"].read(result.warnings);
  root["commit"].read(result.commit);
  root["image"].read(result.image);
  root["ended_first"].read(result.ended_first);
  result.started_ns = static_cast<int64_t>(count_in(root["started_ns"]));
  result.ended_ns = static_cast<int64_t>(count_in(root["ended_ns"]));
  for (const Field& item : root["artifacts"].items()) {
    Artifact& artifact = result.artifacts.emplace_back(
        Artifact{item["id"].text(), item.path_bytes(), count_in(item["size"]), item["digest"].text()});
    item["executable"].read(artifact.executable);
    artifact.state = read_name<ArtifactState>(item["state"], artifact_state_names);
  }
  for (const Field& item : root["skipped"].items()) {
    result.skipped.push_back({item.path_bytes(), item["reason"].text()});
  }
  for (const Field& item : root["network"].items()) {
    NetworkUse& use =
        result.network.emplace_back(NetworkUse{item["target"].text(), false, count_in(item["connections"]),
                                               count_in(item["sent"]), count_in(item["received"])});
    item["allowed"].read(use.allowed);
    item["reason"].read(use.reason);
    item["fetch"].read(use.fetch);
  }
  if (const Field denied = root["denied"]) result.denied = read_denials(denied);
  if (const Field missed = root["missed_speedups"]) {
    std::vector<MissedSpeedup>& list = result.missed_speedups.emplace();
    for (const Field& item : missed.items()) list.push_back({item["name"].text(), item["reason"].text()});
  }
  if (error) return make_error(ErrorCode::invalid_result, "{}", error->message);
  if (const Field partner = root["partner"]) {
    ENTOMB_LET(JobResult nested, read_result(partner.value()));
    result.partner = std::make_shared<JobResult>(std::move(nested));
  }
  return result;
}

Result<JobResult> parse_result(std::string_view text) {
  ENTOMB_LET(const json::value document, parse_json(text));
  return read_result(document);
}

}  // namespace entomb
