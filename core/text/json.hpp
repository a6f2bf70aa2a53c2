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

// On one line, and safe for a terminal.
std::string json_text(const json::value& value);
inline std::string json_line(const json::value& value) { return json_text(value) + "\n"; }

inline json::value or_null(const std::string& text) { return text.empty() ? json::value() : json::value(text); }
// As "text" if they are UTF-8, else as "base64".
void put_bytes(json::object& object, std::string_view bytes);
// As "path". One that is not UTF-8 is shown there with escapes, and given exactly as "path_base64".
void put_path(json::object& object, const std::string& path);

}  // namespace entomb
