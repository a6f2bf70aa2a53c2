#pragma once

#include <functional>
#include <memory>
#include <string>

#include "core/text/text.hpp"

namespace entomb::cli {

// Turns what a pull prints into lines that are safe to show. Its failure is left to the error that follows.
inline std::function<void(std::string_view)> pull_progress(std::function<void(const std::string&)> show) {
  return [show = std::move(show), line = std::make_shared<std::string>()](std::string_view bytes) {
    constexpr size_t longest_line = 200;
    for (const char byte : bytes) {
      if (byte != '\n' && line->size() < longest_line) line->push_back(byte);
      if (byte != '\n') continue;
      if (line->starts_with("Copying blob") || *line == "Trying again") show(printable(*line));
      line->clear();
    }
  };
}

}  // namespace entomb::cli
