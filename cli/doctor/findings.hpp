#pragma once

#include <string>
#include <vector>

#include "core/text/json.hpp"

namespace entomb::cli {

struct Lack {
  std::string cause;
  std::string fix;

  static Lack from(const Error& error) { return {error.cause(), error.fix}; }
};

// What the doctor knows of each control. The first word on a control stands.
class Findings {
 public:
  Findings();

  void ok(std::string_view name, std::string detail);
  void missing(std::string_view name, Lack lack);
  // It cannot be tried until the controls in `needs` are there.
  void untested(std::string_view name, std::vector<std::string> needs);
  // Marks all that are still open as untested, for want of `needs`.
  void close(const std::vector<std::string>& needs);

  [[nodiscard]] bool is_open(std::string_view name) const;
  // Those of `names` that are missing, or that an untested one among them needs.
  [[nodiscard]] std::vector<std::string> lacking(const std::vector<std::string>& names) const;
  // Whether a default job ran, and all that it relies on held.
  [[nodiscard]] bool healthy() const;

  [[nodiscard]] std::string as_text() const;
  [[nodiscard]] json::value as_json() const;

 private:
  enum class Status { open, ok, missing, untested };
  struct Finding {
    std::string name;
    std::string only_for;  // Empty if every job needs it.
    Status status = Status::open;
    std::string detail;
    Lack lack;
    std::vector<std::string> needs;
  };

  [[nodiscard]] size_t index_of(std::string_view name) const;
  void settle(Finding finding);

  std::vector<Finding> all_;
};

}  // namespace entomb::cli
