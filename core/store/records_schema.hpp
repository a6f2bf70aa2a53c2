#pragma once

#include "core/job/split_result.hpp"
#include "core/store/database.hpp"

// The tables of records.db, and the upgrades from its earlier versions.
namespace entomb {

Result<std::unique_ptr<Database>> open_records_database(const std::string& path);

std::string error_for_listings(const JobResult& result);
Result<> put_result_part(Database& database, int64_t job_number, size_t position, const ResultPart& part);

// Every row of a listing has these, so they are kept small. The result has them all.
std::map<std::string, std::string> labels_that_fit(const std::map<std::string, std::string>& labels);

}  // namespace entomb
