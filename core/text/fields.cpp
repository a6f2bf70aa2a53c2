#include "core/text/fields.hpp"

#include <algorithm>
#include <boost/json/serialize.hpp>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {

Field Field::operator[](std::string_view name) const {
  const json::object* object = *this ? value_->if_object() : nullptr;
  return {object != nullptr ? object->if_contains(name) : nullptr,
          (path_.empty() ? "" : path_ + ".") + printable(name.substr(0, 100)), error_};
}

void Field::allow(std::span<const std::string_view> names) const {
  if (!*this) return;
  if (!value_->is_object()) return fail(formatted("must be an object, with fields such as '{}'", *names.begin()));
  for (const auto& member : value_->get_object()) {
    const std::string_view name = member.key();
    if (std::find(names.begin(), names.end(), name) == names.end()) {
      return (*this)[name].fail(formatted("unknown field; the nearest known is '{}'", nearest(name, names)));
    }
  }
}

void Field::fail(std::string_view problem) const {
  if (!*error_) *error_ = invalid_field(path_.empty() ? "the document" : path_, problem);
}

void Field::fail_within(const Error& inner, std::string_view renamed) const {
  const std::string rest = renamed.empty() ? "." + inner.field : inner.field.substr(renamed.size());
  if (!*error_) *error_ = invalid_field(path_ + rest, inner.problem());
}

std::vector<Field> Field::items() const {
  std::vector<Field> items;
  if (!*this) return items;
  if (!value_->is_array()) return fail("must be a list"), items;
  for (const auto& item : value_->get_array())
    items.push_back({&item, formatted("{}[{}]", path_, items.size()), error_});
  return items;
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  std::vector<std::pair<std::string, Field>> members;
  if (!*this) return members;
  if (!value_->is_object()) return fail("must be an object"), members;
  for (const auto& member : value_->get_object()) members.emplace_back(member.key(), (*this)[member.key()]);
  return members;
}

std::string Field::text() const {
  if (*this && value_->is_string()) return std::string(value_->get_string());
  fail(value_ != nullptr ? "must be a string" : "is required");
  return {};
}

std::string Field::bytes() const { return bytes_in("text", "base64"); }
std::string Field::path_bytes() const { return bytes_in("path", "path_base64"); }

std::string Field::bytes_in(std::string_view as_text, std::string_view as_base64) const {
  const Field base64 = (*this)[as_base64];
  if (!base64) return (*this)[as_text].text();
  auto bytes = from_base64(base64.text());
  if (!bytes) base64.fail("is not base64");
  return std::move(bytes).value_or("");
}

std::string Field::as_written() const {
  if (value_->is_double()) return formatted("{}", value_->get_double());  // 4.0 is "4", where JSON's own form is "4E0".
  return value_->is_string() ? text() : json::serialize(*value_);
}

void Field::read(std::string& out) const {
  if (*this) out = text();
}

void Field::read(bool& out) const {
  if (!*this) return;
  if (!value_->is_bool()) return fail("must be true or false");
  out = value_->get_bool();
}

void Field::read(uint64_t& out) const { read(out, parse_count); }
void Field::read(Duration& out) const { read(out, parse_duration); }
void Field::read(Size& out) const { read(out, parse_size); }

void Field::read(std::vector<std::string>& out) const {
  for (const Field& item : items()) out.push_back(item.text());
}

void Field::read(std::map<std::string, std::string>& out) const {
  for (const auto& [name, member] : members()) out[name] = member.text();
}

}  // namespace entomb
