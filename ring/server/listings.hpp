#pragma once

#include "ring/server/job_book.hpp"

// The answers to `list` and `audit`: JSON arrays, read a few rows at a time. `book` must outlive the sources.
namespace entomb {

PieceSource list_jobs(JobBook& book, JobQuery query, const std::string& lane);
// Of those among the jobs that still have no result.
PieceSource list_activity(Supervisor& supervisor, JobBook& book, std::vector<std::string> ids);
// Up to Records::page_size events.
PieceSource list_events(JobBook& book, AuditFilter filter, const std::string& lane);

}  // namespace entomb
