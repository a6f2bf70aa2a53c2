#include "cli/measure/plot.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/format.hpp"
#include "core/base/statistics.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

constexpr size_t plot_margin = 20;
constexpr size_t plot_width = 720;
constexpr size_t row_height = 44;

std::string xml_text(const std::string& text) {
  std::string escaped;
  for (const char character : printable(text))
    escaped += character == '&'   ? "&amp;"
               : character == '<' ? "&lt;"
               : character == '>' ? "&gt;"
                                  : std::string(1, character);
  return escaped;
}

std::vector<double> milliseconds_of(const Measured& measured) {
  std::vector<double> times;
  for (const Measured::Run& run : measured.runs) {
    if (run.counts) times.push_back(static_cast<double>(run.usage.wall.count()) / 1e6);
  }
  return times;
}

// 1, 2 or 5 times a power of ten, such that at most eight reach `longest`.
double tick_for(double longest) {
  const double power = std::pow(10, std::floor(std::log10(longest / 8)));
  for (const double factor : {1, 2, 5}) {
    if (8 * factor * power >= longest) return factor * power;
  }
  return 10 * power;
}

}  // namespace

std::string measures_as_svg(const std::vector<Measured>& all) {
  double longest = 0.001;
  for (const Measured& measured : all) {
    for (const double time : milliseconds_of(measured)) longest = std::max(longest, time);
  }
  const double tick = tick_for(longest);
  const int ticks = static_cast<int>(std::ceil(longest / tick));
  const auto place = [&](double time) { return plot_margin + time / (ticks * tick) * plot_width; };
  const size_t bottom = plot_margin + all.size() * row_height;

  std::string svg = formatted(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{}' height='{}' font-family='sans-serif' font-size='13'>\n"
      "<rect width='100%' height='100%' fill='white'/>\n",
      plot_width + 3 * plot_margin, bottom + 2 * plot_margin);
  for (int i = 0; i <= ticks; ++i) {
    svg += formatted(
        "<path d='M{0:.1f} {1}V{2}' stroke='#ddd'/><text x='{0:.1f}' y='{3}' text-anchor='middle'>{4:g} ms</text>\n",
        place(i * tick), plot_margin, bottom, bottom + plot_margin, i * tick);
  }
  for (size_t top = plot_margin; const Measured& measured : all) {
    const std::vector<double> times = milliseconds_of(measured);
    svg += formatted("<text x='{}' y='{}'>{}{}</text>\n", plot_margin + 4, top + 14, xml_text(measured.contestant.name),
                     times.empty() ? ": every run failed" : "");
    if (!times.empty())
      svg += formatted("<path d='M{} {}H{:.1f}' stroke='#9ecae1' stroke-width='16'/>\n", plot_margin, top + 28,
                       place(quantile(times, 0.5)));
    for (const double time : times)
      svg += formatted("<circle cx='{:.1f}' cy='{}' r='3' fill='#08519c' opacity='.6'/>\n", place(time), top + 28);
    top += row_height;
  }
  return svg + "</svg>\n";
}

}  // namespace entomb::cli
