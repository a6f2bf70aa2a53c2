#include "tests/support/document.hpp"

#include <gtest/gtest.h>

#include <boost/json/serialize.hpp>

#include "core/text/json.hpp"
#include "core/text/text.hpp"

namespace entomb::test {

struct Document::Parsed {
  json::value value;
};

Document::Document(std::string text) : text_(std::move(text)), parsed_(std::make_shared<Parsed>()) {
  auto parsed = parse_json(text_);
  if (parsed) parsed_->value = std::move(parsed.value());
  EXPECT_TRUE(parsed) << "not JSON: " << *this;
}

std::vector<Document> Document::lines(std::string_view text) {
  std::vector<Document> documents;
  for (std::string& line : split(text, '\n')) documents.emplace_back(std::move(line));
  return documents;
}

std::string Document::operator[](std::string_view pointer) const {
  json::error_code error;
  const json::value* found = parsed_->value.find_pointer(pointer, error);
  if (found == nullptr) return "(absent)";
  return found->is_string() ? std::string(found->get_string()) : json::serialize(*found);
}

std::string Document::ending() const {
  std::string text = (*this)["/verdict"];
  for (const char* pointer : {"/exit_code", "/signal", "/error/code"}) {
    if (const std::string part = (*this)[pointer]; part != "null" && part != "(absent)") text += " " + part;
  }
  return text;
}

std::string as_json(std::string_view text) { return json::serialize(json::value(text)); }

std::string request_line(std::string_view script, std::string_view fields) {
  return R"({"argv": ["bash", "-c", )" + as_json(script) + (fields.empty() ? "]" : "], ") + std::string(fields) + "}\n";
}

}  // namespace entomb::test
