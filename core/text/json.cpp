#include "core/text/json.hpp"

#include <algorithm>
#include <boost/json/basic_parser_impl.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_stack.hpp>
#include <set>
#include <vector>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

constexpr size_t most_values = 2'000'000;
constexpr size_t deepest = 32;

// Builds a value as json::parser does, except that it stops at a repeated name. Input comes in one piece, but a
// string with escapes still arrives in parts.
struct Builder {
  static constexpr size_t max_object_size = 100'000;
  static constexpr size_t max_array_size = 250'000;  // The longest argv fits.
  static constexpr size_t max_key_size = 65'536;
  static constexpr size_t max_string_size = size_t{1} << 30;
  using Code = json::error_code;
  using Text = json::string_view;

  json::value_stack stack;
  std::vector<std::set<std::string>> names;
  std::string name;
  std::vector<std::string> list_names;  // For each list that is open, the last name before it.
  std::string last_name;
  bool repeated = false;
  size_t values = 0;

  // Each costs far more memory than the two bytes that write it.
  bool count(size_t more, Code& code) {
    values += more;
    if (values > most_values) code = json::error::array_too_large;
    return !code;
  }

  bool on_document_begin(Code&) { return stack.reset(), true; }
  bool on_object_begin(Code&) { return names.emplace_back(), true; }
  bool on_object_end(size_t size, Code& code) { return names.pop_back(), stack.push_object(size), count(size, code); }
  bool on_array_begin(Code&) { return list_names.push_back(last_name.substr(0, 100)), true; }
  bool on_array_end(size_t size, Code& code) {
    return list_names.pop_back(), stack.push_array(size), count(size, code);
  }
  bool on_key_part(Text part, size_t, Code&) { return name.append(part), true; }
  bool on_key(Text part, size_t, Code& code) {
    repeated = !names.back().insert(name.append(part)).second;
    if (repeated) return code = json::error::syntax, false;
    return stack.push_key(name), last_name = std::exchange(name, {}), true;
  }
  bool on_string_part(Text part, size_t, Code&) { return stack.push_chars(part), true; }
  bool on_string(Text part, size_t, Code&) { return stack.push_string(part), true; }
  bool on_int64(int64_t number, Text, Code&) { return stack.push_int64(number), true; }
  bool on_uint64(uint64_t number, Text, Code&) { return stack.push_uint64(number), true; }
  bool on_double(double number, Text, Code&) { return stack.push_double(number), true; }
  bool on_bool(bool truth, Code&) { return stack.push_bool(truth), true; }
  bool on_null(Code&) { return stack.push_null(), true; }
  static bool on_document_end(Code&) { return true; }
  static bool on_number_part(Text, Code&) { return true; }
  static bool on_comment_part(Text, Code&) { return true; }
  static bool on_comment(Text, Code&) { return true; }
};

std::string position(std::string_view before) {
  const size_t column = before.size() - (before.rfind('\n') + 1) + 1;
  const auto line = std::count(before.begin(), before.end(), '\n') + 1;
  return line == 1 ? formatted("column {}", column) : formatted("line {}, column {}", line, column);
}

// What people commonly write that JSON does not allow. Empty if it is none of those.
std::string_view usual_mistake(std::string_view text, size_t at) {
  const std::string_view before = trim(text.substr(0, at));
  const std::string_view rest = text.substr(at);
  if (trim(text).empty()) return "it is empty";
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) return "it is UTF-16; save it as UTF-8";
  if (rest.starts_with("```")) return "remove the Markdown fence";
  if (rest.starts_with('#') || rest.starts_with('/')) return "JSON has no comments";
  if (before.ends_with(',') && (rest.starts_with('}') || rest.starts_with(']'))) return "remove the comma before this";
  if (text.substr(0, at).ends_with('\r')) return "lines must end with LF or CRLF, not CR alone";
  return {};
}

std::string limit_passed(const json::error_code& code, const Builder& builder) {
  if (code == json::error::too_deep) return formatted("it is nested more than {} deep", deepest);
  if (code == json::error::key_too_large) return formatted("a name is longer than {} bytes", Builder::max_key_size);
  if (code == json::error::object_too_large)
    return formatted("an object has more than {} members", Builder::max_object_size);
  if (code != json::error::array_too_large) return {};
  if (builder.values > most_values) return formatted("there are more than {} values in all", most_values);
  const std::string& name = builder.list_names.back();
  return formatted("{} has more than {} values", name.empty() ? "a list" : quote(name), Builder::max_array_size);
}

}  // namespace

Result<json::value> parse_json(std::string_view text) {
  text = without_bom(text);
  json::basic_parser<Builder> parser{json::parse_options{.max_depth = deepest}};
  json::error_code code;
  const size_t used = parser.write_some(false, text.data(), text.size(), code);
  if (!code && used == text.size()) return parser.handler().stack.release();
  if (const std::string excess = limit_passed(code, parser.handler()); !excess.empty())
    return make_error(ErrorCode::invalid_request, "JSON too large at {}: {}", position(text.substr(0, used)), excess);
  std::string cause(usual_mistake(text, used));
  if (parser.handler().repeated) cause = quote(parser.handler().name) + " is given twice";
  if (code == json::error::incomplete && cause.empty())
    cause = "it ends too soon; in a batch, each request is one line";
  if (cause.empty()) cause = code ? code.message() : "more text follows the value";
  return make_error(ErrorCode::invalid_request, "not valid UTF-8 JSON at {}: {}", position(text.substr(0, used)),
                    cause);
}

void put_bytes(json::object& object, std::string_view bytes) {
  if (is_utf8(bytes)) {
    object["text"] = bytes;
  } else {
    object["base64"] = to_base64(bytes);
  }
}

std::string json_text(const json::value& value) {
  const std::string text = json::serialize(value);
  // JSON escapes C0 controls only, but terminals also act on C1 (U+0080 to U+009F).
  std::string line;
  line.reserve(text.size() + 1);
  size_t start = 0;
  for (size_t at = text.find('\xc2'); at != std::string::npos; at = text.find('\xc2', at + 1)) {
    if (static_cast<unsigned char>(text[at + 1]) >= 0xa0) continue;
    line.append(text, start, at - start).append("\\u00").append(to_hex({&text[at + 1], 1}));
    start = at + 2;
  }
  line.append(text, start);
  return line;
}

void put_path(json::object& object, const std::string& path) {
  object["path"] = is_utf8(path) ? path : printable(path);
  if (!is_utf8(path)) object["path_base64"] = to_base64(path);
}

}  // namespace entomb
