#pragma once

#include <set>

#include "core/job/request_fields.hpp"
#include "core/text/json.hpp"

// What entries.toml says about fields, and about sets of them.
namespace entomb::test::combinations {

// Whose request has the field. Only a field that commands inherit is given to the `command` side; a sandbox's other
// fields are all its `own`, and go to `open` or to `exec` as their scope says.
enum class Side { own, partner, command };

struct Item {
  Side side;
  const RequestField* field;  // The rows are one array, so items sort in the order of the table.

  auto operator<=>(const Item&) const = default;
  // "collect", "partner.collect" or "command.env".
  [[nodiscard]] std::string name() const;
};

// Fields that are used together, in a job with any partner or in an open sandbox with one command.
struct Combination {
  RequestKind kind = RequestKind::job;
  std::set<Item> items;

  // Adds what it needs too.
  void add(Item item);
  // Whether the job or sandbox that `side` belongs to has this field.
  [[nodiscard]] bool has(Side side, std::string_view path) const;
  [[nodiscard]] bool gives_to_open(Item item) const;
  // The item's entry, with the `beside` tables that apply here.
  [[nodiscard]] json::object entry(Item item) const;
  // The fields for which it must be refused. Empty if it must run.
  [[nodiscard]] std::vector<std::string> causes_of_refusal() const;
  // Whether it runs, and no field hides the effect of another.
  [[nodiscard]] bool shows_every_effect() const;
  [[nodiscard]] std::string name() const;
};

const json::object& entries_file();
const json::object& plain_entry(const RequestField& field);

// A member of an entry. One that is missing is empty.
std::string text_in(const json::object& object, std::string_view key, std::string_view otherwise = "");
json::object table_in(const json::object& object, std::string_view key);
std::vector<std::string> list_in(const json::object& object, std::string_view key);

}  // namespace entomb::test::combinations
