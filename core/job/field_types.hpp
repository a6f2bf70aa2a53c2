#pragma once

#include "core/job/request_fields.hpp"

// How each type of request field is read, written, compared and merged. The table picks these by a member's type.
namespace entomb::field_types {

template <class T>
void read(const Field& field, T& value) {
  field.read(value);
}
void read(const Field& field, std::optional<Source>& source);
void read(const Field& field, std::vector<Input>& inputs);
void read(const Field& field, std::vector<Mount>& mounts);
void read(const Field& field, std::vector<Cache>& caches);
void read(const Field& field, std::vector<Volume>& volumes);
void read(const Field& field, std::vector<unsigned>& cores);
void read(const Field& field, std::optional<Cpus>& cpus);
void read(const Field& field, std::set<Control>& waivers);
void read(const Field& field, OnOutputLimit& action);
void read(const Field& field, OnMemoryLimit& action);
void read(const Field& field, std::optional<TerminalSize>& terminal);
void read(const Field& field, std::shared_ptr<const Request>& partner);
template <class T>
void read(const Field& field, Inherited<T>& limit) {
  T value = limit;
  read(field, value);
  limit = value;
}
// For the members whose type does not say how to read them.
void read_stack(const Field& field, Inherited<Size>& stack);
void read_repo_url(const Field& field, std::string& url);

json::value write(bool value);
json::value write(uint64_t count);
json::value write(Size size);
json::value write(Cpus cpus);
json::value write(Duration duration);
json::value write(const std::string& text);
json::value write(const Source& source);
json::value write(const Input& input);
json::value write(const Mount& mount);
json::value write(const Cache& cache);
json::value write(const Volume& volume);
json::value write(const std::shared_ptr<const Request>& partner);
json::value write(TerminalSize size);
json::value write(Control control);
json::value write(OnOutputLimit action);
json::value write(OnMemoryLimit action);
json::value write(const std::vector<unsigned>& cores);
json::value write(const std::map<std::string, std::string>& pairs);

template <class T>
json::value write(const std::optional<T>& value) {
  return value ? write(*value) : json::value();
}

template <class List>
  requires std::ranges::range<List>
json::value write(const List& items) {
  json::array list;
  for (const auto& item : items) list.push_back(write(item));
  return list;
}

// Every list, map and optional is empty by default.
template <class T>
bool is_default(const T& value, const T& usual) {
  if constexpr (requires { value.has_value(); }) {
    return !value.has_value();
  } else if constexpr (requires { value.is_given(); }) {
    return !value.is_given();
  } else if constexpr (requires { value.empty(); } && !std::same_as<T, std::string>) {
    return value.empty();
  } else {
    return value == usual;
  }
}

template <class T>
void put_over(const T& upper, T& lower) {
  lower = upper;
}
template <class T>
void put_over(const std::vector<T>& upper, std::vector<T>& lower) {
  lower.insert(lower.end(), upper.begin(), upper.end());
}
inline void put_over(const std::vector<unsigned>& upper, std::vector<unsigned>& lower) { lower = upper; }
inline void put_over(const std::set<Control>& upper, std::set<Control>& lower) {
  lower.insert(upper.begin(), upper.end());
}
inline void put_over(const std::map<std::string, std::string>& upper, std::map<std::string, std::string>& lower) {
  for (const auto& [name, value] : upper) lower[name] = value;
}

template <class Amount>
bool is_under(const Amount& value, const Amount& ceiling) {
  return value <= ceiling;
}
bool is_under(const std::optional<Duration>& cpu, const std::optional<Duration>& ceiling);
bool is_under(const std::optional<Cpus>& cpus, const std::optional<Cpus>& ceiling);
bool is_under(const std::optional<Size>& output, const std::optional<Size>& ceiling);
bool is_under(const std::vector<unsigned>& cores, const std::vector<unsigned>& ceiling);
bool is_under(OnOutputLimit action, OnOutputLimit ceiling);
bool is_under(OnMemoryLimit action, OnMemoryLimit ceiling);
template <class T>
bool is_under(const Inherited<T>& limit, const Inherited<T>& ceiling) {
  return is_under(limit.get(), ceiling.get());
}

// A limit's value, for help and for messages.
std::string text(uint64_t count);
std::string text(Size size);
std::string text(Duration duration);
std::string text(const std::optional<Duration>& cpu);
std::string text(const std::optional<Cpus>& cpus);
std::string text(const std::optional<Size>& output);
std::string text(const std::vector<unsigned>& cores);
std::string text(OnOutputLimit action);
std::string text(OnMemoryLimit action);

}  // namespace entomb::field_types
