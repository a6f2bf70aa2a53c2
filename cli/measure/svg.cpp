#include "cli/measure/svg.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb::cli::svg {
namespace {

// 1, 2 or 5 times a power of ten, such that at most eight of them cover `range`.
double tick_for(double range) {
  const double power = std::pow(10, std::floor(std::log10(range / 8)));
  for (const double factor : {1, 2, 5}) {
    if (8 * factor * power >= range) return factor * power;
  }
  return 10 * power;
}

}  // namespace

std::string opening(size_t whole_width, size_t height, const std::string& title) {
  return formatted(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{}' height='{}' font-family='sans-serif' font-size='13'>\n"
      "<rect width='100%' height='100%' fill='white'/>\n<text x='{}' y='{}' font-size='16' "
      "font-weight='bold'>{}</text>\n",
      whole_width, height, margin, margin + 4, escaped(title));
}

std::string escaped(const std::string& text) {
  std::string xml;
  for (const char character : printable(text))
    xml += character == '&'   ? "&amp;"
           : character == '<' ? "&lt;"
           : character == '>' ? "&gt;"
                              : std::string(1, character);
  return xml;
}

std::vector<double> milliseconds_of(const Measured& measured) {
  std::vector<double> times;
  for (const Measured::Run& run : measured.runs) {
    if (run.counts) times.push_back(static_cast<double>(run.usage.wall.count()) / 1e6);
  }
  return times;
}

TimeAxis::TimeAxis(const std::vector<Measured>& all) {
  double longest = 0.001;
  for (const Measured& measured : all) {
    for (const double time : milliseconds_of(measured)) longest = std::max(longest, time);
  }
  tick = tick_for(longest);
  ticks = static_cast<int>(std::ceil(longest / tick));
}

}  // namespace entomb::cli::svg
