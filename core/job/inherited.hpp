#pragma once

#include <chrono>
#include <optional>
#include <type_traits>

namespace entomb {

// Lets a number or an enum be a base class.
template <class T>
struct Scalar {
  T value{};
  constexpr operator T() const { return value; }
};

// A limit that a command takes from its open sandbox, unless it gives its own. Set it and read it as a plain T. It also
// remembers whether it was set, since a command may ask for the very value that is the default.
template <class T>
class Inherited : public std::conditional_t<std::is_class_v<T>, T, Scalar<T>> {
  using Base = std::conditional_t<std::is_class_v<T>, T, Scalar<T>>;

 public:
  constexpr Inherited() : Base{} {}
  constexpr Inherited(T given) : Base{given} {}
  template <class Count, class Unit>
  constexpr Inherited(std::chrono::duration<Count, Unit> given) : Base{given} {}

  static constexpr Inherited by_default(T usual) {
    Inherited limit(usual);
    limit.usual_ = usual;
    return limit;
  }

  [[nodiscard]] constexpr T get() const { return *this; }
  // A default that has been changed in place, as with +=, counts too.
  [[nodiscard]] constexpr bool is_given() const { return usual_ != get(); }

 private:
  std::optional<T> usual_;  // Only while it has not been set.
};

template <class T>
constexpr Inherited<T> by_default(T usual) {
  return Inherited<T>::by_default(usual);
}

}  // namespace entomb
