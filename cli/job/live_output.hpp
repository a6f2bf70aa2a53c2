#pragma once

#include <variant>

#include "cli/job/console.hpp"
#include "core/text/screen_filter.hpp"
#include "core/text/terminal_filter.hpp"

namespace entomb::cli {

// Shows one of a job's streams as it comes. Under a limit, the head comes live and the tail at the end.
class LiveOutput {
 public:
  LiveOutput(Console& console, Stream stream, std::optional<Size> limit)
      : console_(console), stream_(stream), limit_(limit) {}

  // For what a job's own terminal shows.
  void allow_drawing(std::function<bool()> may_ask) { filter_ = ScreenFilter(std::move(may_ask)); }
  void add(std::string_view bytes);
  void note_gap(uint64_t dropped);
  // Shows what `output` keeps if nothing came live, as when the job had already ended. `will_say`: a line of Entomb's
  // own follows.
  void finish(const Output& output, bool will_say);

 private:
  void show(std::string_view bytes);
  void finish_filter();
  void end_line();

  Console& console_;
  Stream stream_;
  std::optional<Size> limit_;
  std::variant<TerminalFilter, ScreenFilter> filter_;
  uint64_t shown_ = 0;
  bool mid_line_ = false;
};

}  // namespace entomb::cli
