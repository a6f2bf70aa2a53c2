#pragma once

#include <boost/outcome/basic_result.hpp>
#include <boost/outcome/try.hpp>
#include <cerrno>
#include <string>
#include <string_view>

// Returns the error of a Result, if it has one. Unlike Outcome's own macro this is one statement, so it can follow
// `if`.
#define ENTOMB_TRY(...)              \
  do {                               \
    BOOST_OUTCOME_TRYV(__VA_ARGS__); \
  } while (false)

// The same, but it goes on to assign the value: ENTOMB_LET(Fd file, open_at(...)).
#define ENTOMB_LET BOOST_OUTCOME_TRYA

namespace entomb {

// Entomb could not do its part. `code` is for programs; `message` names the step, the cause and the fix.
struct Error {
  std::string code;
  std::string message;
  bool operator==(const Error&) const = default;
};

template <class T = void, class E = Error>
using Result = BOOST_OUTCOME_V2_NAMESPACE::basic_result<T, E, BOOST_OUTCOME_V2_NAMESPACE::policy::terminate>;

using BOOST_OUTCOME_V2_NAMESPACE::success;

// "STEP: what errno says". Capture errno first if building `step` can make a call that fails.
Error os_error(std::string_view step, int error = errno, std::string_view code = "system");

// Says which field of the request an error is about, and gives a plain system error the field's own `code`.
template <class T>
Result<T> in_field(std::string_view field, std::string_view code, Result<T> result) {
  if (result) return result;
  Error& error = result.error();
  if (error.code == "system") error.code = code;
  if (!error.message.starts_with(field)) error.message.insert(0, std::string(field) + ": ");
  return result;
}

// For bugs, never for the environment. Checked in every build.
void require(bool condition, const char* what) noexcept;

}  // namespace entomb
