#pragma once

#include "cli/arguments.hpp"
#include "core/store/records.hpp"
#include "core/text/json.hpp"

namespace entomb::cli {

// Where ps, show and audit read: a server, or a state folder. Both answer in the protocol's JSON.
class RecordSource {
 public:
  static Result<std::unique_ptr<RecordSource>> open(const Arguments& arguments);
  virtual ~RecordSource() = default;

  // Summaries, the oldest first. Without `all`, only those of the principal that the command acts for.
  // The query's own `principal` and `after` do not count.
  virtual Result<json::array> jobs(const JobQuery& query, bool all) = 0;
  // By its id, its key or the start of its id: the job's summary or, once it is done, its result.
  virtual Result<json::value> observe(const std::string& name) = 0;
  // What the jobs without a result are doing, or only the one with this id. Only a server can tell.
  virtual Result<json::array> activity(const std::string& id) = 0;
  // A page of events. It is the last if it has fewer than Records::page_size.
  virtual Result<json::array> events(const AuditFilter& filter) = 0;
};

// Adds to each of the summaries that has no result yet what its job is doing.
Result<> add_activity(RecordSource& source, json::array& jobs);

}  // namespace entomb::cli
