#pragma once

#include <map>

#include "core/base/result.hpp"
#include "sandbox/wire/init.hpp"

namespace entomb {

// The trees of a sandbox in which init may have cut a background process's writing short. They are not to be stored.
class UnfinishedTrees {
 public:
  // It ignores other kinds of report.
  void take(const wire::Report& report) {
    if (report.kind == wire::Report::Kind::unfinished) reports_.emplace(report.unfinished.tree, report);
  }
  // Fails with the cause if this is one of them. `tree` is as in wire::Unfinished.
  [[nodiscard]] Result<> check(size_t tree) const;

 private:
  std::map<size_t, wire::Report> reports_;
};

}  // namespace entomb
