#include "cli/operator/prometheus.hpp"

#include "core/base/format.hpp"

namespace entomb::cli {
namespace {

// Prometheus has no escape for control characters, so a value is first escaped as in JSON. Names that differ still do.
std::string label(std::string_view name, std::string_view value) {
  const std::string in_quotes = json_text(json::value(value));
  return formatted("{{{}={}}}", name, json_text(json::value(in_quotes.substr(1, in_quotes.size() - 2))));
}

std::string number(const json::value& value) {
  return value.is_double() ? formatted("{}", value.get_double()) : json_text(value);
}

// "verdicts" becomes entomb_verdicts_total{verdict="..."}.
std::string counters(std::string_view name, const json::object& counts) {
  std::string text = formatted("# TYPE entomb_{}_total counter\n", name);
  for (const auto& [value, count] : counts)
    text += formatted("entomb_{}_total{} {}\n", name, label(name.substr(0, name.size() - 1), value), number(count));
  return text;
}

std::string histogram(std::string_view name, const json::array& bounds, const json::value& times) {
  const std::string metric = formatted("entomb_{}_seconds", name);
  std::string text = formatted("# TYPE {} histogram\n", metric);
  for (size_t i = 0; i < bounds.size(); ++i)
    text += formatted("{}_bucket{} {}\n", metric, label("le", number(bounds[i])), number(times.at("at_most").at(i)));
  return text + formatted("{0}_bucket{1} {2}\n{0}_sum {3}\n{0}_count {2}\n", metric, label("le", "+Inf"),
                          number(times.at("count")), number(times.at("sum")));
}

// The principals that the server does not count singly have one series, with the label others="true".
std::string by_principal(std::string_view field, std::string_view type, const json::value& usage) {
  const std::string metric = formatted("entomb_{}{}", field, type == "counter" ? "_total" : "");
  std::string text = formatted("# TYPE {} {}\n", metric, type);
  for (const auto& [principal, spent] : usage.at("principals").as_object())
    text += formatted("{}{} {}\n", metric, label("principal", principal), number(spent.at(field)));
  if (const json::value& others = usage.at("others"); others.is_object() && others.at("peak_memory_bytes") != 0)
    text += formatted("{}{} {}\n", metric, label("others", "true"), number(others.at(field)));
  return text;
}

std::string usage_text(const json::value& usage) {
  std::string text;
  for (const auto& [name, times] : usage.at("times").as_object())
    text += histogram(name, usage.at("bounds").as_array(), times);
  return text + by_principal("cpu_seconds", "counter", usage) + by_principal("memory_byte_seconds", "counter", usage) +
         by_principal("peak_memory_bytes", "gauge", usage);
}

}  // namespace

std::string prometheus_text(const json::object& stats) {
  std::string text;
  for (const auto& [key, value] : stats) {
    const std::string_view name = key;
    text += name == "usage"     ? usage_text(value)
            : value.is_object() ? counters(name, value.get_object())
                                : formatted("# TYPE entomb_{0} gauge\nentomb_{0} {1}\n", name, number(value));
  }
  return text;
}

}  // namespace entomb::cli
