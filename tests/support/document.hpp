#pragma once

#include <memory>
#include <ostream>
#include <string>
#include <vector>

namespace entomb::test {

// JSON that Entomb printed, read by JSON Pointer: result["/error/code"]. Text that is not JSON fails the test.
class Document {
 public:
  explicit Document(std::string text);
  static std::vector<Document> lines(std::string_view text);

  // A string as it is, anything else as JSON, and "(absent)" for nothing.
  std::string operator[](std::string_view pointer) const;
  [[nodiscard]] int64_t number(std::string_view pointer) const { return std::stoll((*this)[pointer]); }
  [[nodiscard]] std::string out() const { return (*this)["/stdout/text"]; }
  [[nodiscard]] std::string err() const { return (*this)["/stderr/text"]; }
  [[nodiscard]] std::string message() const { return (*this)["/error/message"]; }
  // "exited 3", "signaled SIGABRT", "refused invalid_request" or "wall_limit".
  [[nodiscard]] std::string ending() const;

  friend std::ostream& operator<<(std::ostream& out, const Document& document) {
    return out << document.text_.substr(0, 3000);
  }

 private:
  struct Parsed;
  std::string text_;
  std::shared_ptr<Parsed> parsed_;
};

// As a JSON string.
std::string as_json(std::string_view text);

// A batch line that runs `script` under bash. `fields` are more members: R"("cwd": "src")".
std::string request_line(std::string_view script, std::string_view fields = {});

}  // namespace entomb::test
