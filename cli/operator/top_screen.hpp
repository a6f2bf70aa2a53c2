#pragma once

#include <map>

#include "core/text/json.hpp"

namespace entomb::cli {

// What `entomb top` shows. It remembers each job's last figures, to tell how busy the job has been since.
class TopScreen {
 public:
  // These are the answers to `stats` and `activity`.
  void update(json::value stats, const json::array& activity);
  // The server, each principal, and the jobs: the busiest first, and the queue last.
  [[nodiscard]] std::vector<std::string> lines(size_t most) const;

 private:
  struct Job {
    json::value figures;
    std::optional<double> cores;  // How many it has kept busy.
  };

  [[nodiscard]] std::vector<std::string> principals() const;
  [[nodiscard]] std::vector<std::string> jobs() const;

  json::value stats_;
  std::map<std::string, Job> jobs_;  // By id.
};

}  // namespace entomb::cli
