#pragma once

#include <deque>

#include "cli/commands.hpp"
#include "core/job/request_fields.hpp"

namespace entomb::cli {

// The flags of one kind of request, from the table of fields.
class RequestFlags {
 public:
  explicit RequestFlags(RequestKind kind);
  RequestFlags(const RequestFlags&) = delete;

  std::vector<Flag> fields;
  std::vector<Flag> limits;

 private:
  std::deque<std::string> help_;  // The flags of the limits point into these.
};

// Splits "FROM[:TO]". A name with a colon in it is taken whole if there is such a file.
std::pair<std::string, std::optional<std::string>> split_from_and_to(const std::string& text);

// The job flags as the fields of a request, so that one reader and one validation serve both.
Result<json::object> job_fields(const Arguments& arguments);

}  // namespace entomb::cli
