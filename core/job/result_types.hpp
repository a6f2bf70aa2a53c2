#pragma once

#include <algorithm>
#include <boost/json/value_from.hpp>

#include "core/job/job_result.hpp"
#include "core/text/fields.hpp"
#include "core/text/json_schema.hpp"

// How each type of a result's field is written, read and described. The tables in result_json.cpp pick these by a
// member's type.
namespace entomb::result_types {

// An outline leaves out the bulk: the kept output, the artifacts and the partner's result.
enum class Extent { whole, outline };

enum class Presence {
  always,
  or_null,       // Always, and null if it is empty.
  unless_empty,  // Left out if it is empty, zero or false.
  added_later,   // Always, but a result that an earlier release stored may lack it.
};

// Where a field is being written.
struct Place {
  json::object& object;
  std::string_view name;
  Extent extent;
};

// One field of the JSON object for an `Owner`.
template <class Owner>
struct Row {
  struct Member {
    void (*write)(const Owner&, const Place&, Presence);
    void (*read)(const Field& object, std::string_view name, Owner&, Presence);
    json::object (*schema)();
  };

  std::string_view name;
  Member member;
  Presence presence;
  std::string_view help;
};

template <class Owner>
struct Table {
  std::string_view title;
  std::string_view help;
  std::span<const Row<Owner>> rows;
};

// result_json.cpp defines this for each struct in a result.
template <class Owner>
Table<Owner> table_of();

// A struct, by its table.
template <class T>
struct Type {
  static json::object write(const T& owner, Extent extent) {
    const auto rows = table_of<T>().rows;
    json::object object(rows.size());
    for (const Row<T>& row : rows) {
      if (row.member.write != nullptr) row.member.write(owner, {object, row.name, extent}, row.presence);
    }
    return object;
  }

  // Fields of later releases are ignored.
  static void read(const Field& object, T& owner) {
    for (const Row<T>& row : table_of<T>().rows) {
      if (row.member.read != nullptr) row.member.read(object, row.name, owner, row.presence);
    }
  }

  static json::object schema() {
    const Table<T> table = table_of<T>();
    json::object object = json_schema::object(table.title, table.help);
    for (const Row<T>& row : table.rows) {
      json::object field = row.member.schema();
      if (row.presence == Presence::or_null) field = json_schema::nullable(std::move(field));
      if (row.presence == Presence::added_later) field["x-added-later"] = true;
      const bool is_required = row.presence == Presence::always || row.presence == Presence::or_null;
      const auto add = is_required ? json_schema::add_required : json_schema::add_property;
      add(object, row.name, json_schema::described(std::move(field), row.help));
    }
    return object;
  }
};

template <>
struct Type<bool> {
  static json::value write(bool truth, Extent) { return truth; }
  static void read(const Field& field, bool& truth) { field.read(truth); }
  static json::object schema() { return json_schema::of_type("boolean"); }
};

template <std::integral Count>
struct Type<Count> {
  static json::value write(Count count, Extent) { return count; }
  static void read(const Field& field, Count& count) {
    uint64_t given = 0;
    field.read(given);
    count = static_cast<Count>(given);
  }
  static json::object schema() { return json_schema::of_type("integer"); }
};

template <>
struct Type<Duration> : Type<Duration::rep> {
  static json::value write(Duration time, Extent) { return time.count(); }
  static void read(const Field& field, Duration& time) {
    Duration::rep nanoseconds = 0;
    Type<Duration::rep>::read(field, nanoseconds);
    time = Duration(nanoseconds);
  }
};

template <>
struct Type<Size> : Type<uint64_t> {
  static json::value write(Size size, Extent) { return size.bytes; }
  static void read(const Field& field, Size& size) { field.read(size.bytes); }
};

template <>
struct Type<std::string> {
  static json::string write(const std::string& text, Extent) { return {text}; }
  static void read(const Field& field, std::string& text) { text = field.text(); }
  static json::object schema() { return json_schema::of_type("string"); }
};

template <>
struct Type<std::map<std::string, std::string>> {
  using Pairs = std::map<std::string, std::string>;
  static json::value write(const Pairs& pairs, Extent) { return json::value_from(pairs); }
  static void read(const Field& field, Pairs& pairs) { field.read(pairs); }
  static json::object schema() { return json_schema::map_of_strings(); }
};

// An enum's schema is titled, and its names are in the order of its values.
struct EnumNames {
  std::string_view title;
  std::span<const std::string_view> names;
};
inline EnumNames names_for(Verdict) { return {"Verdict", verdict_names}; }
inline EnumNames names_for(ArtifactState) { return {"ArtifactState", artifact_state_names}; }

template <class Enum>
  requires std::is_enum_v<Enum>
struct Type<Enum> {
  static json::string write(Enum value, Extent) { return {names_for(value).names[static_cast<size_t>(value)]}; }
  static void read(const Field& field, Enum& value) {
    const auto names = names_for(value).names;
    const auto found = std::ranges::find(names, field.text());
    if (found == names.end()) return field.fail("is unknown to this release");
    value = static_cast<Enum>(found - names.begin());
  }
  static json::object schema() {
    const auto [title, names] = names_for(Enum());
    return json_schema::titled(title, json_schema::one_of(names));
  }
};

template <class T>
struct Type<std::vector<T>> {
  static json::array write(const std::vector<T>& items, Extent extent) {
    json::array list;
    if (std::same_as<T, Artifact> && extent == Extent::outline) return list;
    list.reserve(items.size());
    for (const T& item : items) list.emplace_back(Type<T>::write(item, extent));
    return list;
  }
  static void read(const Field& field, std::vector<T>& items) {
    for (const Field& item : field.items()) Type<T>::read(item, items.emplace_back());
  }
  static json::object schema() { return json_schema::list_of(Type<T>::schema()); }
};

template <class T>
struct Type<std::optional<T>> : Type<T> {
  static json::value write(const std::optional<T>& value, Extent extent) {
    return value ? json::value(Type<T>::write(*value, extent)) : json::value();
  }
  static void read(const Field& field, std::optional<T>& value) { Type<T>::read(field, value.emplace()); }
};

template <class T>
bool is_empty(const T& value) {
  if constexpr (requires { value.empty(); }) {
    return value.empty();
  } else if constexpr (requires { !value; }) {
    return !value;
  } else {
    return false;
  }
}

template <class T>
void put(const T& value, const Place& place, Presence presence) {
  const bool is_left_out = presence == Presence::unless_empty;
  if ((is_left_out || presence == Presence::or_null) && is_empty(value)) {
    if (!is_left_out) place.object.emplace(place.name, nullptr);
    return;
  }
  place.object.emplace(place.name, Type<T>::write(value, place.extent));
}

template <class Pointer>
struct PointerTo;
template <class T, class Struct>
struct PointerTo<T Struct::*> {
  using Owner = Struct;
  using Value = T;
};

// A field that is a member of the struct.
template <auto pointer, class Owner = typename PointerTo<decltype(pointer)>::Owner>
constexpr typename Row<Owner>::Member stored() {
  using Value = typename PointerTo<decltype(pointer)>::Value;
  return {[](const Owner& owner, const Place& place, Presence presence) { put(owner.*pointer, place, presence); },
          [](const Field& object, std::string_view name, Owner& owner, Presence presence) {
            const Field field = object[name];
            if (field || presence == Presence::always) Type<Value>::read(field, owner.*pointer);
          },
          Type<Value>::schema};
}

// The same, for a string that has one of a few values.
template <auto pointer, const auto& names>
constexpr auto stored_name() {
  auto member = stored<pointer>();
  member.schema = [] { return json_schema::one_of(names); };
  return member;
}

// A field that follows from the struct's members, and so is never read.
template <class Owner, auto compute>
constexpr typename Row<Owner>::Member computed() {
  return {[](const Owner& owner, const Place& place, Presence presence) { put(compute(owner), place, presence); },
          nullptr, Type<decltype(compute(Owner()))>::schema};
}

}  // namespace entomb::result_types
