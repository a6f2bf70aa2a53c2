#pragma once

#include <optional>
#include <string>

#include "core/text/units.hpp"

namespace entomb {

// What a job, an open sandbox or a command is doing now. A figure is unset while there is nothing to measure.
struct Activity {
  std::string id;
  std::string sandbox;  // Of a command.
  // In their order: queued, partner, checkout, pull, setup, warm, inputs, run, stop, diff, collect, save, caches and
  // finish. In place of `run`, an open sandbox is `open`, or else `snapshot` while its files are being stored.
  std::string step;
  Duration age{};                         // Since it was submitted.
  std::optional<Duration> wall;           // Since its command started.
  std::optional<Duration> cpu;            // These two of an open sandbox include its commands.
  std::optional<Size> memory;             // As its limit counts it: with files in memory, and the page cache.
  std::optional<Size> disk;               // What it has written, in memory or with `limits.disk`. Unset for a command.
  std::optional<int64_t> last_output_ns;  // Since 1970.
};

}  // namespace entomb
