#include "core/job/result_json.hpp"

#include <csignal>

#include "core/base/format.hpp"
#include "core/job/media_type.hpp"
#include "core/job/result_types.hpp"

// The tables that define a result's JSON, in the order in which it is written. Its writer, its reader and its schema
// all work from them, so a new field is a member in job_result.hpp and a row here.
namespace entomb::result_types {

using enum Presence;

template <>
Table<JobResult> table_of();

template <>
struct Type<std::shared_ptr<JobResult>> {
  static json::object write(const std::shared_ptr<JobResult>& partner, Extent extent) {
    return extent == Extent::whole ? Type<JobResult>::write(*partner, extent) : json::object();
  }
  static void read(const Field& field, std::shared_ptr<JobResult>& partner) {
    partner = std::make_shared<JobResult>();
    Type<JobResult>::read(field, *partner);
  }
  static json::object schema() { return json_schema::self(); }
};

namespace {

constexpr auto string_schema = Type<std::string>::schema;

// Bytes that are not UTF-8 take another field, which the row before it writes and reads.
template <class Owner>
constexpr typename Row<Owner>::Member in_base64{nullptr, nullptr, string_schema};

template <class Owner>
constexpr typename Row<Owner>::Member any_path{
    [](const Owner& file, const Place& place, Presence) { put_path(place.object, file.path); },
    [](const Field& object, std::string_view, Owner& file, Presence) { file.path = object.path_bytes(); },
    string_schema};

constexpr Row<Output>::Member kept_bytes{
    [](const Output& output, const Place& place, Presence) {
      if (place.extent == Extent::whole) put_bytes(place.object, output.kept);
    },
    [](const Field& object, std::string_view, Output& output, Presence) { output.kept = object.bytes(); },
    string_schema};

// A cut may be at 0, so it is `dropped` that says whether there is one.
constexpr Row<Output>::Member place_of_cut{[](const Output& output, const Place& place, Presence) {
                                             if (output.dropped() > 0) put(output.head, place, always);
                                           },
                                           stored<&Output::head>().read, Type<uint64_t>::schema};

constexpr Row<JobResult>::Member named_signal{
    [](const JobResult& result, const Place& place, Presence presence) {
      put(result.signal ? signal_name(*result.signal) : "", place, presence);
    },
    [](const Field& object, std::string_view name, JobResult& result, Presence) {
      const Field field = object[name];
      for (int signal = 1; field && signal < NSIG; ++signal) {
        if (signal_name(signal) == field.text()) result.signal = signal;
      }
    },
    string_schema};

int version_of(const JobResult&) { return 1; }
uint64_t dropped_of(const Output& output) { return output.dropped(); }
std::string media_type_for(const Artifact& artifact) { return std::string(media_type_of(artifact.path)); }

constexpr std::string_view denial_kinds[] = {"path", "call", "network"};
constexpr std::string_view sides[] = {"job", "partner"};
constexpr std::string_view path_help = "Chosen by the job; with escapes, if it is not UTF-8";
constexpr std::string_view exact_path_help = "The exact path, if it is not UTF-8";

}  // namespace

template <>
Table<Error> table_of() {
  static constexpr Row<Error> rows[] = {
      {"code", stored<&Error::code>(), always, "For programs"},
      {"message", stored<&Error::message>(), always, "For people"},
  };
  return {"Failure", "Why Entomb could not do its part", rows};
}

template <>
Table<Output> table_of() {
  static constexpr Row<Output> rows[] = {
      {"text", kept_bytes, unless_empty, "The kept bytes, if they are UTF-8"},
      {"base64", in_base64<Output>, unless_empty, "The kept bytes, if they are not"},
      {"bytes", stored<&Output::bytes>(), always, "All that were written"},
      {"dropped", computed<Output, dropped_of>(), always, "Those that were not kept"},
      {"head", place_of_cut, unless_empty, "The offset at which bytes were dropped, if any were"},
  };
  return {"Output", "What was kept of one stream", rows};
}

template <>
Table<Usage> table_of() {
  static constexpr Row<Usage> rows[] = {
      {"wall_ns", stored<&Usage::wall>(), always, "Elapsed time, from exec on"},
      {"user_ns", stored<&Usage::user>(), always, "CPU time in the programs"},
      {"system_ns", stored<&Usage::system>(), always, "CPU time in the kernel"},
      {"peak_memory_bytes", stored<&Usage::peak_memory>(), always, "Of the whole tree, workspace included"},
      {"queue_ns", stored<&Usage::queue>(), always, "Time spent waiting for a place"},
      {"setup_ns", stored<&Usage::setup>(), always, "Time from then until exec"},
      {"max_rss_bytes", stored<&Usage::max_rss>(), added_later, "The largest resident size of any one process"},
  };
  return {"Usage", "The time and the memory that the job took", rows};
}

template <>
Table<Artifact> table_of() {
  static constexpr Row<Artifact> rows[] = {
      {"id", stored<&Artifact::id>(), always, "Names the file, as its path does"},
      {"path", any_path<Artifact>, always, path_help},
      {"path_base64", in_base64<Artifact>, unless_empty, exact_path_help},
      {"size", stored<&Artifact::size>(), always, "In bytes"},
      {"digest", stored<&Artifact::digest>(), always, "'sha256:HEX' of its bytes"},
      {"executable", stored<&Artifact::executable>(), always, "Whether it may be run"},
      {"media_type", computed<Artifact, media_type_for>(), always, "Guessed from its name"},
      {"state", stored<&Artifact::state>(), always, "What has become of it"},
  };
  return {"Artifact", "A collected file, in quarantine", rows};
}

template <>
Table<Skipped> table_of() {
  static constexpr Row<Skipped> rows[] = {
      {"path", any_path<Skipped>, always, path_help},
      {"path_base64", in_base64<Skipped>, unless_empty, exact_path_help},
      {"reason", stored<&Skipped::reason>(), always, "Why it was left out"},
  };
  return {"Skipped", "A file that matched `collect`, but was not collected", rows};
}

template <>
Table<NetworkUse> table_of() {
  static constexpr Row<NetworkUse> rows[] = {
      {"target", stored<&NetworkUse::target>(), always, "HOST:PORT, or a name alone if its lookup failed"},
      {"allowed", stored<&NetworkUse::allowed>(), always, "Whether the job might reach it"},
      {"connections", stored<&NetworkUse::connections>(), always, "Those that were denied or failed count too"},
      {"sent", stored<&NetworkUse::sent>(), always, "In bytes"},
      {"received", stored<&NetworkUse::received>(), always, "In bytes"},
      {"fetch", stored<&NetworkUse::fetch>(), unless_empty, "It was the fetch of the repository or image that asked"},
      {"reason", stored<&NetworkUse::reason>(), unless_empty, "Why it was denied, or why a connection last failed"},
  };
  return {"Traffic", "What the job did, or tried to do, with one network target", rows};
}

template <>
Table<Denial> table_of() {
  static constexpr Row<Denial> rows[] = {
      {"kind", stored_name<&Denial::kind, denial_kinds>(), always, "What `what` is"},
      {"what", stored<&Denial::what>(), always, "The path, the system call or the target"},
      {"count", stored<&Denial::count>(), always, "How often the job tried"},
      {"fix", stored<&Denial::fix>(), always, "A flag that would allow it, or why there is none"},
  };
  return {"Denial", "Something that the sandbox kept from the job", rows};
}

template <>
Table<MissedSpeedup> table_of() {
  static constexpr Row<MissedSpeedup> rows[] = {
      {"name", stored<&MissedSpeedup::name>(), always, "Which one"},
      {"reason", stored<&MissedSpeedup::reason>(), always, "What in the request ruled it out"},
  };
  return {"MissedSpeedup", "A way to start or run faster that the job could not have", rows};
}

template <>
Table<JobResult> table_of() {
  using R = JobResult;
  static constexpr Row<R> rows[] = {
      {"version", computed<R, version_of>(), always, "Of this format: 1"},
      {"id", stored<&R::id>(), always, "The job's"},
      {"key", stored<&R::key>(), or_null, "The request's"},
      {"from_records", stored<&R::from_records>(), unless_empty, "The key named an earlier job, whose result this is"},
      {"principal", stored<&R::principal>(), or_null, "The job's owner"},
      {"labels", stored<&R::labels>(), always, "The request's"},
      {"request_digest", stored<&R::request_digest>(), or_null, "Of the request in canonical form"},
      {"verdict", stored<&R::verdict>(), always, "How the job ended"},
      {"exit_code", stored<&R::exit_code>(), or_null, "If the command exited"},
      {"signal", named_signal, or_null, "The one that ended the command, such as SIGABRT"},
      {"error", stored<&R::error>(), or_null, "Why Entomb could not do its part; even a job that exited may have one"},
      {"stdout", stored<&R::out>(), always, "Standard output"},
      {"stderr", stored<&R::err>(), always, "Standard error"},
      {"usage", stored<&R::usage>(), always, "The time and the memory that the job took"},
      {"started_ns", stored<&R::started_ns>(), unless_empty, "When the command started, since 1970, if it did"},
      {"ended_ns", stored<&R::ended_ns>(), unless_empty, "When it ended"},
      {"limits_hit", stored<&R::limits_hit>(), always, "The limits that the job met, such as memory"},
      {"enforced", stored<&R::enforced>(), always, "The controls that held"},
      {"waived", stored<&R::waived>(), always, "The controls that the job ran without"},
      {"warnings", stored<&R::warnings>(), always, "Sentences for the user"},
      {"commit", stored<&R::commit>(), or_null, "The one that was checked out"},
      {"image", stored<&R::image>(), unless_empty, "The digest of the stored image that the job ran on"},
      {"artifacts", stored<&R::artifacts>(), always, "The collected files"},
      {"skipped", stored<&R::skipped>(), always, "The files that could not be collected"},
      {"network", stored<&R::network>(), always, "Each target that the job asked for"},
      {"denied", stored<&R::denied>(), unless_empty, "With `explain`; the likeliest cause of a failure comes first"},
      {"missed_speedups", stored<&R::missed_speedups>(), unless_empty, "With `explain`"},
      {"ended_first", stored_name<&R::ended_first, sides>(), unless_empty, "With a partner: the side that did"},
      {"partner", stored<&R::partner>(), unless_empty, "The partner's result"},
  };
  return {"Result", "How a job, an open sandbox or a command ended; later releases may add fields", rows};
}

}  // namespace entomb::result_types

namespace entomb {

template <class T>
using ResultType = result_types::Type<T>;

json::object to_json(const JobResult& result) {
  return ResultType<JobResult>::write(result, result_types::Extent::whole);
}
json::object outline_of(const JobResult& result) {
  return ResultType<JobResult>::write(result, result_types::Extent::outline);
}
json::object to_json(const Artifact& artifact) {
  return ResultType<Artifact>::write(artifact, result_types::Extent::whole);
}

json::array to_json(const std::vector<Artifact>& artifacts) {
  return ResultType<std::vector<Artifact>>::write(artifacts, result_types::Extent::whole);
}

Result<JobResult> read_result(const json::value& document) {
  std::optional<Error> error;
  JobResult result;
  ResultType<JobResult>::read(Field(document, error), result);
  if (error) return make_error(ErrorCode::invalid_result, "{}", error->message);
  return result;
}

Result<JobResult> parse_result(std::string_view text) {
  ENTOMB_LET(const json::value document, parse_json(text));
  return read_result(document);
}

json::object result_schema() { return json_schema::document(ResultType<JobResult>::schema()); }

}  // namespace entomb
