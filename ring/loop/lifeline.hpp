#pragma once

#include <memory>

namespace entomb {

// Lets a callback outlive its owner: once the lifeline is cut or destroyed, what it tied does nothing.
class Lifeline {
 public:
  Lifeline() = default;
  Lifeline(const Lifeline&) = delete;

  template <class Callback>
  [[nodiscard]] auto tie(Callback callback) const {
    return [alive = std::weak_ptr(alive_), callback = std::move(callback)]<class... Args>(Args&&... args) mutable {
      if (!alive.expired()) callback(std::forward<Args>(args)...);
    };
  }
  void cut() { alive_.reset(); }

 private:
  std::shared_ptr<const int> alive_ = std::make_shared<const int>();
};

}  // namespace entomb
