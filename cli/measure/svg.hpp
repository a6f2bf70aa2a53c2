#pragma once

#include "cli/measure/report.hpp"

// What the two plots share.
namespace entomb::cli::svg {

constexpr size_t margin = 20;
constexpr size_t width = 720;

// The start of the file, with the title on its first line.
std::string opening(size_t whole_width, size_t height, const std::string& title);
std::string escaped(const std::string& text);

// Of the runs that count.
std::vector<double> milliseconds_of(const Measured& measured);

// An axis of time, from 0 to just past the longest run.
struct TimeAxis {
  explicit TimeAxis(const std::vector<Measured>& all);
  [[nodiscard]] double share_of(double milliseconds) const { return milliseconds / (ticks * tick); }

  double tick;
  int ticks;
};

}  // namespace entomb::cli::svg
