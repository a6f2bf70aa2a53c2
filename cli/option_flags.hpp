#pragma once

#include "cli/arguments.hpp"
#include "core/base/fd.hpp"
#include "ring/supervisor/options.hpp"

namespace entomb::cli {

Result<StoreOptions> store_options(const Arguments& arguments);
Result<SupervisorOptions> supervisor_options(const Arguments& arguments);

// Makes or empties the file that the flag names. No fd if it was not given.
Result<Fd> open_output(const Arguments& arguments, std::string_view flag);

// Leaves `value` alone if the flag was not given.
template <class T, class Value>
Result<> read_flag(const Arguments& arguments, std::string_view flag, Result<T> (*parse)(std::string_view),
                   Value& value) {
  if (const auto text = arguments.last(flag)) {
    ENTOMB_LET(value, in_field(flag, ErrorCode::usage, parse(*text)));
  }
  return success();
}

}  // namespace entomb::cli
