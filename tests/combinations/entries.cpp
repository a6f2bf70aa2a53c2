#include "tests/combinations/entries.hpp"

#include <algorithm>

#include "core/base/files.hpp"
#include "core/policy/toml_document.hpp"
#include "core/text/text.hpp"

namespace entomb::test::combinations {
namespace {

// A command belongs to its sandbox, while a partner is a job of its own.
bool are_one_job(Side first, Side second) { return (first == Side::partner) == (second == Side::partner); }

bool lists(const json::object& object, std::string_view key, std::string_view path) {
  const json::value* list = object.if_contains(key);
  return list != nullptr &&
         std::ranges::any_of(list->as_array(), [&](const json::value& item) { return item.as_string() == path; });
}

std::string_view list_of_refusals(RequestKind kind, Side side) {
  if (kind == RequestKind::sandbox) return "in_a_sandbox";
  return side == Side::partner ? "in_a_partner" : "in_a_job";
}

}  // namespace

const json::object& entries_file() {
  static const json::object file = [] {
    const auto parsed = parse_toml(read_file(ENTOMB_SOURCE_DIR "/tests/combinations/entries.toml").value());
    if (!parsed) throw std::runtime_error("entries.toml: " + parsed.error().message);
    return parsed.value().value.as_object();
  }();
  return file;
}

const json::object& plain_entry(const RequestField& field) {
  const json::value* entry = entries_file().at("fields").as_object().if_contains(field.path);
  if (entry == nullptr) throw std::runtime_error("entries.toml has no entry for " + std::string(field.path));
  return entry->as_object();
}

std::string text_in(const json::object& object, std::string_view key, std::string_view otherwise) {
  return object.contains(key) ? std::string(object.at(key).as_string()) : std::string(otherwise);
}

json::object table_in(const json::object& object, std::string_view key) {
  return object.contains(key) ? object.at(key).as_object() : json::object();
}

std::vector<std::string> list_in(const json::object& object, std::string_view key) {
  std::vector<std::string> list;
  if (!object.contains(key)) return list;
  for (const json::value& item : object.at(key).as_array()) list.emplace_back(item.as_string());
  return list;
}

std::string Item::name() const {
  constexpr const char* prefixes[] = {"", "partner.", "command."};
  return prefixes[static_cast<size_t>(side)] + std::string(field->path);
}

void Combination::add(Item item) {
  if (!items.insert(item).second) return;
  const json::object& plain = plain_entry(*item.field);
  for (const std::string& path : list_in(plain, "needs")) add({item.side, &request_field(path)});
  for (const std::string& path : list_in(plain, "job_needs")) add({Side::own, &request_field(path)});
  if (item.side == Side::command && plain.contains("sandbox_has_it_too")) add({Side::own, item.field});
  if (item.side == Side::partner) add({Side::own, &request_field("partner")});
}

bool Combination::has(Side side, std::string_view path) const {
  return std::ranges::any_of(items,
                             [&](Item item) { return are_one_job(item.side, side) && item.field->path == path; });
}

bool Combination::gives_to_open(Item item) const {
  return kind == RequestKind::sandbox && item.side == Side::own && item.field->scope != RequestField::Scope::command;
}

json::object Combination::entry(Item item) const {
  json::object entry = plain_entry(*item.field);
  for (const auto& [other, changes] : table_in(entry, "beside")) {
    if (other == "open" ? !gives_to_open(item) : !has(item.side, other)) continue;
    for (const auto& [key, value] : changes.as_object()) entry[key] = value;
  }
  return entry;
}

std::vector<std::string> Combination::causes_of_refusal() const {
  const json::object& refused = entries_file().at("refused").as_object();
  std::vector<std::string> causes;
  for (const Item item : items) {
    const std::string path(item.field->path);
    if (lists(refused, list_of_refusals(kind, item.side), path)) causes.push_back(path);
    for (const std::string& other : list_in(refused.at("together").as_object(), path)) {
      if (has(item.side, other)) causes.insert(causes.end(), {path, other});
    }
  }
  return causes;
}

bool Combination::shows_every_effect() const {
  for (const Item item : items) {
    // What a command gives takes the place of its sandbox's.
    if (item.side == Side::command && items.contains({Side::own, item.field})) return false;
    for (const std::string& other : list_in(plain_entry(*item.field), "hidden_by")) {
      if (has(item.side, other)) return false;
    }
  }
  return causes_of_refusal().empty();
}

std::string Combination::name() const {
  std::vector<std::string> names;
  std::ranges::transform(items, std::back_inserter(names), &Item::name);
  return (kind == RequestKind::job ? "a job with " : "a sandbox with ") + join(names, ", ");
}

}  // namespace entomb::test::combinations
