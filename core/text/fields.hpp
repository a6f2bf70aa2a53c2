#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "core/text/json.hpp"
#include "core/text/units.hpp"

namespace entomb {

// A place in a JSON document that is being read into typed values. The first problem, with the path of its field, is
// kept in the error that the root was given, and reading carries on with defaults. Null counts as absent.
// The document and the error must outlive every Field.
class Field {
 public:
  Field(const json::value& root, std::optional<Error>& error) : value_(&root), error_(&error) {}

  explicit operator bool() const { return value_ != nullptr && !value_->is_null(); }
  Field operator[](std::string_view name) const;
  [[nodiscard]] const json::value& value() const { return *value_; }

  // Requires an object with no other names than these.
  void allow(std::span<const std::string_view> names) const;
  void allow(std::initializer_list<std::string_view> names) const { allow(std::span(names)); }
  void fail(std::string_view problem) const;
  // For an error whose field lies inside this one. `renamed` is the start of its path that this field stands for.
  void fail_within(const Error& inner, std::string_view renamed) const;

  [[nodiscard]] std::vector<Field> items() const;
  [[nodiscard]] std::vector<std::pair<std::string, Field>> members() const;
  // Like read(), but absence is a problem.
  [[nodiscard]] std::string text() const;

  // Of an object with "text" or "base64".
  [[nodiscard]] std::string bytes() const;
  // Of an object with "path" or "path_base64".
  [[nodiscard]] std::string path_bytes() const;

  // Each leaves `out` alone when the field is absent.
  void read(std::string& out) const;
  void read(bool& out) const;
  void read(uint64_t& out) const;
  void read(Duration& out) const;
  void read(Size& out) const;
  void read(std::vector<std::string>& out) const;
  void read(std::map<std::string, std::string>& out) const;
  template <class T>
  void read(std::optional<T>& out) const {
    if (*this) read(out.emplace());
  }

  // Reads a number or a string through `parse`.
  template <class T>
  void read(T& out, Result<T> (*parse)(std::string_view)) const {
    if (!*this) return;
    auto parsed = parse(as_written());
    if (!parsed) return fail(parsed.error().message);
    out = std::move(parsed.value());
  }

 private:
  [[nodiscard]] std::string bytes_in(std::string_view as_text, std::string_view as_base64) const;
  Field(const json::value* value, std::string path, std::optional<Error>* error)
      : value_(value), path_(std::move(path)), error_(error) {}
  [[nodiscard]] std::string as_written() const;

  const json::value* value_;
  std::string path_;
  std::optional<Error>* error_;
};

}  // namespace entomb
