#pragma once

#include <optional>

#include "core/base/fd.hpp"
#include "ring/loop/reader.hpp"

namespace entomb {

// Feeds a job's stdin as fast as the job reads it, and closes the pipe at the end.
class StdinFeed {
 public:
  // `bytes` must outlive this.
  StdinFeed(Loop& loop, Fd pipe, std::string_view bytes);
  // `on_error` gets an errno if the source cannot be read. The pipe then stays open, so the job sees no false end.
  StdinFeed(Loop& loop, Fd pipe, Fd source, std::function<void(int)> on_error);

 private:
  void feed();

  Loop& loop_;
  Fd pipe_;
  Fd source_;
  std::optional<Reader> reader_;
  std::function<void(int)> on_error_;
  std::string piece_;
  std::string_view unwritten_;
  Pending writable_;
};

}  // namespace entomb
