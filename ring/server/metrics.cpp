#include "ring/server/metrics.hpp"

namespace entomb {
namespace {

// A caller that acts for a pattern can make up any number of principals. Those after these are counted together.
constexpr size_t most_principals = 1000;

double in_seconds(Duration time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

void Metrics::Histogram::add(Duration time) {
  ++count;
  seconds += in_seconds(time);
  for (size_t i = 0; i < bounds.size(); ++i) at_most[i] += in_seconds(time) <= bounds[i] ? 1 : 0;
}

json::object Metrics::Histogram::to_json() const {
  return {{"count", count}, {"sum", seconds}, {"at_most", json::array(at_most.begin(), at_most.end())}};
}

void Metrics::Spending::add(const Usage& usage) {
  cpu_seconds += in_seconds(usage.user + usage.system);
  memory_byte_seconds += static_cast<double>(usage.peak_memory.bytes) * in_seconds(usage.wall);
  peak_memory = std::max(peak_memory, usage.peak_memory);
}

json::object Metrics::Spending::to_json() const {
  return {{"cpu_seconds", cpu_seconds},
          {"memory_byte_seconds", memory_byte_seconds},
          {"peak_memory_bytes", peak_memory.bytes}};
}

Metrics::Spending& Metrics::spending_of(const std::string& principal) {
  return principals_.size() < most_principals || principals_.contains(principal) ? principals_[principal] : others_;
}

// An open sandbox's usage includes its commands', and its time is mostly waiting for them.
void Metrics::add(const JobResult& result, RequestKind kind) {
  if (result.started_ns == 0) return;
  if (kind != RequestKind::sandbox) {
    queue_.add(result.usage.queue);
    setup_.add(result.usage.setup);
    run_.add(result.usage.wall);
  }
  if (kind != RequestKind::command) spending_of(result.principal).add(result.usage);
  if (result.partner) spending_of(result.principal).add(result.partner->usage);
}

json::object Metrics::to_json(const std::optional<std::string>& only) const {
  json::object principals;
  for (const auto& [name, spending] : principals_) {
    if (!only || name == *only) principals[name] = spending.to_json();
  }
  return {{"bounds", json::array(bounds.begin(), bounds.end())},
          {"times", json::object{{"queue", queue_.to_json()}, {"setup", setup_.to_json()}, {"run", run_.to_json()}}},
          {"principals", std::move(principals)},
          {"others", only ? json::value() : json::value(others_.to_json())}};
}

}  // namespace entomb
