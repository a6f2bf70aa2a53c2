#include "cli/measure/plot.hpp"

#include "cli/measure/svg.hpp"
#include "core/base/format.hpp"
#include "core/base/statistics.hpp"

namespace entomb::cli {

std::string measures_as_svg(const std::vector<Measured>& all) {
  if (!all.front().contestant.scanned.empty()) return scan_as_svg(all);
  using svg::margin;
  constexpr size_t row_height = 44;
  constexpr size_t first_row = 2 * margin;
  const svg::TimeAxis axis(all);
  const auto place = [&](double time) { return margin + axis.share_of(time) * svg::width; };
  const size_t bottom = first_row + all.size() * row_height;

  std::string text = svg::opening(svg::width + 3 * margin, bottom + 2 * margin, "Wall time: the median, and each run");
  for (int i = 0; i <= axis.ticks; ++i) {
    text += formatted(
        "<path d='M{0:.1f} {1}V{2}' stroke='#ddd'/><text x='{0:.1f}' y='{3}' text-anchor='middle'>{4:g} ms</text>\n",
        place(i * axis.tick), first_row, bottom, bottom + margin, i * axis.tick);
  }
  for (size_t top = first_row; const Measured& measured : all) {
    const std::vector<double> times = svg::milliseconds_of(measured);
    text += formatted("<text x='{}' y='{}'>{}{}</text>\n", margin + 4, top + 14, svg::escaped(measured.contestant.name),
                      times.empty() ? ": every run failed" : "");
    if (!times.empty())
      text += formatted("<path d='M{} {}H{:.1f}' stroke='#9ecae1' stroke-width='16'/>\n", margin, top + 28,
                        place(quantile(times, 0.5)));
    for (const double time : times)
      text += formatted("<circle cx='{:.1f}' cy='{}' r='3' fill='#08519c' opacity='.6'/>\n", place(time), top + 28);
    top += row_height;
  }
  return text + "</svg>\n";
}

}  // namespace entomb::cli
