#pragma once

#include <cstddef>
#include <vector>

namespace entomb {

// None of these takes an empty sample.

// Interpolates between the two nearest values. `share` is from 0 to 1.
double quantile(std::vector<double> sample, double share);

struct Spread {
  double median;
  double deviation;  // The median absolute deviation from it.
  double least;
  double most;
  size_t outliers;  // More than 10 deviations, and a tenth of the median, away from it.
};
Spread spread_of(const std::vector<double>& sample);

struct Ratio {
  double estimate;
  double low;
  double high;
};
// Of the medians, with a 95% interval from a seeded percentile bootstrap.
Ratio ratio_of(const std::vector<double>& numerator, const std::vector<double>& denominator);

}  // namespace entomb
