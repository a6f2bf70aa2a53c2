#pragma once

#include "sandbox/system/system.hpp"
#include "sandbox/wire/launcher.hpp"

namespace entomb::launcher {

// Template mount namespaces, each holding a read-only root with one set of mount points. A job gets a copy, in which
// the kernel locks every mount, since the job's user namespace lies below the one that owns the template.
class Roots {
 public:
  Try<> remember_host();
  // These move the launcher itself.
  Try<> enter_host();
  Try<> visit(const Fd& space);
  // After has_root() or build_root().
  Try<> enter_root(const wire::BuildOrder& order);

  // Whether it has a template for the order that is recent enough.
  [[nodiscard]] bool has_root(const wire::BuildOrder& order) const;
  // These two are for another thread than the calls above, and move that one.
  [[nodiscard]] Try<> lead_into_root(const wire::BuildOrder& order) const;
  Try<> build_root(const wire::BuildOrder& order);

 private:
  struct Template {
    Fd space;
    uint64_t key = 0;
    int64_t built_ns = 0;
  };
  Try<> enter(const Fd& space);
  [[nodiscard]] const Template* newest_for(const wire::BuildOrder& order) const;

  Fd host_;
  std::array<Template, 8> templates_;
  int current_ = -1;
};

}  // namespace entomb::launcher
