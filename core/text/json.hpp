#pragma once

#include <boost/json/value.hpp>
#include <string>
#include <string_view>

#include "core/base/result.hpp"

namespace entomb {

namespace json = boost::json;

// The longest request, batch line or control message.
constexpr size_t max_json_bytes = size_t{64} << 20;

// One document, with or without a byte-order mark. A name given twice in an object is ambiguous, so it is an error.
Result<json::value> parse_json(std::string_view text);

// One line, safe for a terminal, with its newline.
std::string json_line(const json::value& value);

}  // namespace entomb
