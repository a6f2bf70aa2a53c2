#include "core/text/json_place.hpp"

#include <boost/json/basic_parser_impl.hpp>
#include <vector>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

// Follows the path of each value, as Field spells it.
struct Seeker {
  static constexpr size_t max_object_size = SIZE_MAX;
  static constexpr size_t max_array_size = SIZE_MAX;
  static constexpr size_t max_key_size = SIZE_MAX;
  static constexpr size_t max_string_size = SIZE_MAX;
  using Code = boost::json::error_code;
  using Text = boost::json::string_view;
  struct Level {
    std::string path;
    bool is_list;
    size_t items = 0;
  };

  Error error;
  size_t line = 1;
  size_t found = 0;
  std::vector<Level> levels;
  std::string path;
  std::string name;

  bool arrive(std::string at) {
    path = std::move(at);
    if (error.is_about(path)) found = line;
    return true;
  }
  bool on_value() {
    return levels.empty() || !levels.back().is_list ||
           arrive(formatted("{}[{}]", levels.back().path, levels.back().items++));
  }
  bool on_key(Text part, size_t, Code&) {
    const std::string& parent = levels.back().path;
    return arrive((parent.empty() ? "" : parent + ".") +
                  printable(std::exchange(name, {}).append(part).substr(0, 100)));
  }
  bool on_key_part(Text part, size_t, Code&) { return name.append(part), true; }
  bool on_object_begin(Code&) { return on_value(), levels.push_back({path, false}), true; }
  bool on_array_begin(Code&) { return on_value(), levels.push_back({path, true}), true; }
  bool on_object_end(size_t, Code&) { return levels.pop_back(), true; }
  bool on_array_end(size_t, Code&) { return levels.pop_back(), true; }
  bool on_string(Text, size_t, Code&) { return on_value(); }
  bool on_int64(int64_t, Text, Code&) { return on_value(); }
  bool on_uint64(uint64_t, Text, Code&) { return on_value(); }
  bool on_double(double, Text, Code&) { return on_value(); }
  bool on_bool(bool, Code&) { return on_value(); }
  bool on_null(Code&) { return on_value(); }
  static bool on_document_begin(Code&) { return true; }
  static bool on_document_end(Code&) { return true; }
  static bool on_string_part(Text, size_t, Code&) { return true; }
  static bool on_number_part(Text, Code&) { return true; }
  static bool on_comment_part(Text, Code&) { return true; }
  static bool on_comment(Text, Code&) { return true; }
};

}  // namespace

size_t json_line_of(std::string_view text, const Error& error) {
  boost::json::basic_parser<Seeker> parser{boost::json::parse_options{}};
  Seeker& seeker = parser.handler();
  seeker.error = error;
  Seeker::Code code;
  for (text = without_bom(text); !text.empty() && !code && !parser.done(); ++seeker.line) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    parser.write_some(true, line.data(), line.size(), code);
    text.remove_prefix(line.size());
  }
  return seeker.found;
}

}  // namespace entomb
