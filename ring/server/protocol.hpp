#pragma once

#include "core/base/fd.hpp"
#include "core/job/activity.hpp"
#include "core/store/records.hpp"
#include "core/text/json.hpp"

// The control socket's messages: JSON-RPC 2.0, one to a line. See docs/protocol.md.
namespace entomb {

constexpr size_t max_message_bytes = size_t{16} << 20;

// `id` and `result` are JSON already.
std::string response_line(std::string_view id, std::string_view result);
// What stands before the result in that line, and after it.
std::string response_start(std::string_view id);
constexpr std::string_view response_end = "}\n";
std::string error_line(std::string_view id, const Error& error);
// `call` is JSON already, and `params` is not empty.
std::string notification_line(std::string_view method, std::string_view call, const json::object& params);
json::object output_piece(const std::string& job, Stream stream, std::string_view bytes, uint64_t dropped_before);

// Makes a result's JSON, or its start, into that of an observation.
inline void add_state(std::string& result) { result.insert(1, R"("state":"done",)"); }
// Without the result.
json::object to_json(const JobRecord& job);
json::object to_json(const JobRecord& job, const Activity& now);
json::object to_json(const AuditEvent& event);
// The same, with the number by which a client asks for the next page.
json::object as_listed(const JobRecord& job);
json::object as_listed(const AuditEvent& event);

// Blocking, and close-on-exec.
Result<Fd> connect_to(const std::string& path);
// Takes the place of a socket that nobody listens on. Non-blocking.
Result<Fd> listen_at(const std::string& path, mode_t mode);

}  // namespace entomb
