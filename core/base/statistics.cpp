#include "core/base/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <random>

namespace entomb {

double quantile(std::vector<double> sample, double share) {
  const double position = share * static_cast<double>(sample.size() - 1);
  const auto below = sample.begin() + static_cast<ptrdiff_t>(position);
  std::nth_element(sample.begin(), below, sample.end());
  return below + 1 == sample.end()
             ? *below
             : std::lerp(*below, *std::min_element(below + 1, sample.end()), position - std::floor(position));
}

Spread spread_of(const std::vector<double>& sample) {
  const double median = quantile(sample, 0.5);
  std::vector<double> distances = sample;
  for (double& value : distances) value = std::abs(value - median);
  const double deviation = quantile(distances, 0.5);
  const auto outliers = std::ranges::count_if(
      distances, [&](double distance) { return distance > std::max(10 * deviation, median / 10); });
  return {median, deviation, std::ranges::min(sample), std::ranges::max(sample), static_cast<size_t>(outliers)};
}

Ratio ratio_of(const std::vector<double>& numerator, const std::vector<double>& denominator) {
  std::mt19937_64 random(numerator.size());
  const auto resampled_median = [&](const std::vector<double>& sample) {
    std::vector<double> drawn(sample.size());
    for (double& value : drawn) value = sample[random() % sample.size()];
    return quantile(std::move(drawn), 0.5);
  };
  std::vector<double> ratios(2000);
  for (double& ratio : ratios) {
    ratio = resampled_median(numerator);
    ratio /= resampled_median(denominator);
  }
  return {quantile(numerator, 0.5) / quantile(denominator, 0.5), quantile(ratios, 0.025), quantile(ratios, 0.975)};
}

}  // namespace entomb
