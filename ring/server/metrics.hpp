#pragma once

#include <array>

#include "core/job/job_result.hpp"
#include "core/job/request_fields.hpp"
#include "core/text/json.hpp"

namespace entomb {

// What the jobs that have ended since the server's start took: time over all, and CPU and memory by principal.
class Metrics {
 public:
  void add(const JobResult& result, RequestKind kind);
  // It counts in its principal's spending, but in no histogram of jobs.
  void add_helper(const JobResult& helper) { spending_of(helper.principal).add(helper.usage); }
  // The `usage` of the protocol's `stats`. With `only`, it tells of no other principal.
  [[nodiscard]] json::object to_json(const std::optional<std::string>& only) const;

 private:
  // In seconds.
  static constexpr std::array bounds{0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05,  0.1,   0.25,
                                     0.5,    1.0,     2.5,    5.0,   10.0,   30.0,  60.0, 300.0, 900.0, 3600.0};

  struct Histogram {
    void add(Duration time);
    [[nodiscard]] json::object to_json() const;

    std::array<uint64_t, bounds.size()> at_most{};  // For each bound.
    uint64_t count = 0;
    double seconds = 0;
  };

  struct Spending {
    void add(const Usage& usage);
    [[nodiscard]] json::object to_json() const;

    double cpu_seconds = 0;
    double memory_byte_seconds = 0;  // Each job's peak, times its wall time.
    Size peak_memory;
  };

  Spending& spending_of(const std::string& principal);

  Histogram queue_;
  Histogram setup_;
  Histogram run_;
  std::map<std::string, Spending> principals_;
  Spending others_;
};

}  // namespace entomb
