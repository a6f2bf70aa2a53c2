#pragma once

#include <boost/outcome/basic_result.hpp>
#include <boost/outcome/try.hpp>
#include <cerrno>
#include <string>
#include <string_view>

#include "core/base/error_code.hpp"

// Returns the error of a Result, if it has one. Unlike Outcome's own macro this is one statement, so it can follow
// `if`.
#define ENTOMB_TRY(...)              \
  do {                               \
    BOOST_OUTCOME_TRYV(__VA_ARGS__); \
  } while (false)

// The same, but it goes on to assign the value: ENTOMB_LET(Fd file, open_at(...)).
#define ENTOMB_LET BOOST_OUTCOME_TRYA

namespace entomb {

// Entomb could not do its part. `message` is for people, and reads "FIELD: CAUSE; FIX". Programs use the other members.
struct Error {
  std::string code;  // The name of an ErrorCode. It is text, because a newer server may send one that is not listed.
  std::string message;
  // These may be empty, and JSON does not carry them.
  std::string field;     // The path of the request's field, such as "inputs[2].to".
  int system_error = 0;  // The errno.
  std::string fix;

  [[nodiscard]] bool is(ErrorCode wanted) const { return code == name_of(wanted); }
  [[nodiscard]] bool is_about(std::string_view field_or_parent) const;
  // The message without its field, and without its fix.
  [[nodiscard]] std::string problem() const { return message.substr(field.empty() ? 0 : field.size() + 2); }
  [[nodiscard]] std::string cause() const {
    return message.substr(0, message.size() - (fix.empty() ? 0 : fix.size() + 2));
  }

  // Each returns a changed copy.
  [[nodiscard]] Error with_code(ErrorCode other) const;
  [[nodiscard]] Error with_field(std::string_view path) const;
  [[nodiscard]] Error with_fix(std::string_view advice) const;

  bool operator==(const Error& other) const { return code == other.code && message == other.message; }
};

template <class T = void, class E = Error>
using Result = BOOST_OUTCOME_V2_NAMESPACE::basic_result<T, E, BOOST_OUTCOME_V2_NAMESPACE::policy::terminate>;

using BOOST_OUTCOME_V2_NAMESPACE::success;

// "STEP: what errno says". Capture errno first if building `step` can make a call that fails.
Error os_error(std::string_view step, int error = errno, ErrorCode code = ErrorCode::system);

// Says which field of the request an error is about, and gives a plain system error the field's own `code`.
template <class T>
Result<T> in_field(std::string_view field, ErrorCode code, Result<T> result) {
  if (result) return result;
  Error& error = result.error();
  if (error.is(ErrorCode::system)) error = error.with_code(code);
  if (!error.is_about(field)) error = error.with_field(field);
  return result;
}

// For bugs, never for the environment. Checked in every build.
void require(bool condition, const char* what) noexcept;

}  // namespace entomb
