// Throughput and latency against concurrency, written to concurrency.svg in the current folder.

#include <algorithm>
#include <cmath>
#include <fstream>

#include "bench/compare/compare.hpp"

namespace entomb::bench {
namespace {

constexpr std::array<size_t, 6> levels{1, 2, 4, 8, 16, 32};

struct Series {
  const char* name;
  const char* colour;
  std::vector<double> values;
};

std::string panel(int left, const char* title, const std::array<Series, 2>& all) {
  const double most = std::max(std::ranges::max(all[0].values), std::ranges::max(all[1].values));
  const double step = std::pow(10, std::floor(std::log10(most))) / 2;
  const double top = std::ceil(most / step) * step;
  const auto x = [&](size_t index) { return left + 50 + 56 * static_cast<int>(index); };
  const auto y = [&](double value) { return 240 - 200 * value / top; };
  std::string svg =
      formatted(R"(<text x="{}" y="20" font-weight="bold">{}</text><text x="{}" y="280">jobs at once</text>)",
                left + 50, title, left + 155);
  for (const double value : {0.0, top / 2, top}) {
    svg +=
        formatted(R"(<path d="M{} {:.0f}h280" stroke="#ddd"/><text x="{}" y="{:.0f}" text-anchor="end">{:.0f}</text>)",
                  x(0), y(value), x(0) - 8, y(value) + 4, value);
  }
  for (size_t i = 0; i < levels.size(); ++i)
    svg += formatted(R"(<text x="{}" y="258" text-anchor="middle">{}</text>)", x(i), levels[i]);
  for (const Series& series : all) {
    svg += formatted(R"(<polyline fill="none" stroke-width="2" stroke="{}" points=")", series.colour);
    for (size_t i = 0; i < levels.size(); ++i) svg += formatted("{},{:.1f} ", x(i), y(series.values[i]));
    svg += formatted(R"("/><text x="{}" y="{:.0f}" fill="{}">{}</text>)", x(levels.size() - 1) + 6,
                     y(series.values.back()) + 4, series.colour, series.name);
  }
  return svg + "\n";
}

}  // namespace

void plot_concurrency() {
  constexpr size_t count = 600;
  std::array<Series, 2> rates{{{"Entomb", "#0b62a4", {}}, {"bubblewrap", "#b35900", {}}}};
  auto latencies = rates;
  for (const size_t level : levels) {
    Samples unused;
    const std::array took{
        unused.time([&] { Rig({.concurrency = level}).run_many({.argv = {"/usr/bin/true"}}, count); }),
        unused.time([&] { spawn_many(under_bubblewrap({"/usr/bin/true"}), count, level); })};
    for (size_t i = 0; i < took.size(); ++i) {
      rates[i].values.push_back(count / took[i]);
      latencies[i].values.push_back(1e3 * took[i] * static_cast<double>(level) / count);  // Little's law.
    }
  }
  std::ofstream("concurrency.svg")
      << R"(<svg xmlns="http://www.w3.org/2000/svg" width="840" height="290" font-family="sans-serif" font-size="12">)"
      << "<rect width=\"840\" height=\"290\" fill=\"white\"/>\n"
      << panel(0, "Jobs a second", rates) << panel(420, "Mean latency, back to back (ms)", latencies) << "</svg>\n";
}

}  // namespace entomb::bench
