#include <algorithm>

#include "cli/measure/plot.hpp"
#include "cli/measure/svg.hpp"
#include "core/base/format.hpp"
#include "core/base/statistics.hpp"

namespace entomb::cli {
namespace {

// Okabe and Ito's, which people with colour blindness can tell apart. Further lines repeat them with dashes.
constexpr const char* line_colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"};

double scanned_value(const Measured& measured) {
  return std::stod(measured.contestant.parameters.at(measured.contestant.scanned));
}

class ScanPlot {
 public:
  explicit ScanPlot(const std::vector<Measured>& all) : all_(all), time_(all) {
    const auto [lowest, highest] = std::ranges::minmax_element(all, {}, scanned_value);
    lowest_ = scanned_value(*lowest);
    range_ = scanned_value(*highest) == lowest_ ? 1 : scanned_value(*highest) - lowest_;
    for (const Measured& measured : all) {
      if (std::ranges::count(series_, measured.contestant.series) == 0) series_.push_back(measured.contestant.series);
    }
  }

  [[nodiscard]] std::string text() const {
    const std::string& parameter = all_.front().contestant.scanned;
    std::string text = svg::opening(left + svg::width + 2 * svg::margin, legend_top + series_.size() * svg::margin,
                                    "Median wall time against " + parameter);
    text += axes();
    text += formatted("<text x='{}' y='{}' text-anchor='middle'>{}</text>\n", left + svg::width / 2,
                      bottom + 2 * svg::margin, svg::escaped(parameter));
    for (size_t i = 0; i < series_.size(); ++i) text += line(i);
    return text + "</svg>\n";
  }

 private:
  static constexpr size_t left = 4 * svg::margin;
  static constexpr size_t height = 360;
  static constexpr size_t bottom = 2 * svg::margin + height;
  static constexpr size_t legend_top = bottom + 3 * svg::margin;

  [[nodiscard]] double x_of(double value) const { return left + (value - lowest_) / range_ * svg::width; }
  [[nodiscard]] double y_of(double time) const { return bottom - time_.share_of(time) * height; }

  [[nodiscard]] std::string axes() const {
    std::string text;
    for (int i = 0; i <= time_.ticks; ++i) {
      text += formatted(
          "<path d='M{0} {1:.1f}h{2}' stroke='#ddd'/><text x='{3}' y='{1:.1f}' dy='4' text-anchor='end'>{4:g} "
          "ms</text>\n",
          left, y_of(i * time_.tick), svg::width, left - 8, i * time_.tick);
    }
    // Only values that were measured are marked, as far as there is room.
    constexpr double least_gap = 60;
    std::map<double, std::string> values;
    for (const Measured& measured : all_)
      values[scanned_value(measured)] = measured.contestant.parameters.at(measured.contestant.scanned);
    for (double last = -least_gap; const auto& [value, label] : values) {
      if (x_of(value) - last < least_gap) continue;
      last = x_of(value);
      text += formatted("<text x='{:.1f}' y='{}' text-anchor='middle'>{}</text>\n", last, bottom + svg::margin, label);
    }
    return text;
  }

  // With its entry in the legend. It has a gap where every run failed.
  [[nodiscard]] std::string line(size_t index) const {
    const char* const colour = line_colours[index % std::size(line_colours)];
    const size_t round = index / std::size(line_colours);
    const std::string stroke = formatted("fill='none' stroke='{}' stroke-width='2' stroke-dasharray='{}'", colour,
                                         round == 0 ? "none" : std::to_string(2 * round));
    std::map<double, std::vector<double>> times_by_value;
    for (const Measured& measured : all_) {
      if (measured.contestant.series != series_[index]) continue;
      std::ranges::copy(svg::milliseconds_of(measured), std::back_inserter(times_by_value[scanned_value(measured)]));
    }
    std::string path;
    std::string dots;
    for (char move = 'M'; const auto& [value, times] : times_by_value) {
      if (!times.empty()) path += formatted("{}{:.1f} {:.1f}", move, x_of(value), y_of(quantile(times, 0.5)));
      move = times.empty() ? 'M' : 'L';
      for (const double time : times)
        dots += formatted("<circle cx='{:.1f}' cy='{:.1f}' r='2' fill='{}' opacity='.5'/>\n", x_of(value), y_of(time),
                          colour);
    }
    const size_t row = legend_top + index * svg::margin;
    return formatted("<path d='{}' {}/>\n{}<path d='M{} {}h24' {}/><text x='{}' y='{}'>{}{}</text>\n", path, stroke,
                     dots, left, row - 4, stroke, left + 32, row, svg::escaped(series_[index]),
                     path.empty() ? ": every run failed" : "");
  }

  const std::vector<Measured>& all_;
  svg::TimeAxis time_;
  double lowest_;
  double range_;
  std::vector<std::string> series_;
};

}  // namespace

std::string scan_as_svg(const std::vector<Measured>& all) { return ScanPlot(all).text(); }

}  // namespace entomb::cli
