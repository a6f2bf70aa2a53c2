#pragma once

#include "core/layers/layer_stack.hpp"

namespace entomb::layer_tool {

// What a job has done to a cache.
struct CacheReview {
  enum class Change {
    none,
    slight,  // It has only touched files, or made and removed empty ones, as for a lock.
    real,
  };

  // `written` is the upper folder of the job's overlay, and `before` the cache as the job got it. `given` is the list
  // of GivenFiles. It fails if the job has rewritten or moved a file of that list.
  static Result<CacheReview> make(const std::string& written, const LayerStack& before, std::string_view given);

  Change change = Change::none;
  std::set<std::string> left_out;  // The paths in `written` that only Entomb has put there.
};

}  // namespace entomb::layer_tool
