#include "core/job/field_types.hpp"

#include <algorithm>
#include <boost/json/value_from.hpp>

#include "core/job/request_json.hpp"
#include "core/text/text.hpp"

namespace entomb::field_types {
namespace {

Source read_source(const Field& field) {
  const Field text = field["text"];
  const Field base64 = field["base64"];
  const Field path = field["path"];
  const bool stored = field["job"] || field["artifact"];
  if (std::ranges::count(std::array{!!text, !!base64, !!path, stored}, true) != 1) {
    field.fail("needs exactly one of text, base64, path, and job with artifact");
  }
  if (stored) return StoredFile{field["job"].text(), field["artifact"].text()};
  if (path) return HostPath{path.text()};
  return Bytes{field.bytes()};
}

template <class T>
void put_unless_empty(json::object& object, std::string_view name, const T& value) {
  if (!is_default(value, T())) object[name] = write(value);
}

Size kept(const std::optional<Size>& output) { return Limits{.output = output}.kept_output(); }

}  // namespace

void read(const Field& field, std::optional<Source>& source) {
  field.allow({"text", "base64", "path", "job", "artifact"});
  source = read_source(field);
}

void read(const Field& field, std::vector<Input>& inputs) {
  for (const Field& item : field.items()) {
    item.allow({"to", "text", "base64", "path", "job", "artifact", "executable", "digest", "exclude"});
    Input& input = inputs.emplace_back(Input{.source = read_source(item)});
    item["to"].read(input.to);
    item["executable"].read(input.executable);
    item["digest"].read(input.digest);
    item["exclude"].read(input.exclude);
  }
}

void read(const Field& field, std::vector<Mount>& mounts) {
  for (const Field& item : field.items()) {
    item.allow({"from", "to"});
    Mount& mount = mounts.emplace_back(Mount{.from = item["from"].text()});
    item["to"].read(mount.to);
  }
}

void read(const Field& field, std::vector<Cache>& caches) {
  for (const Field& item : field.items()) {
    item.allow({"name", "to", "read_only", "private", "from"});
    Cache& cache = caches.emplace_back(Cache{item["name"].text(), item["to"].text()});
    item["read_only"].read(cache.read_only);
    item["private"].read(cache.is_private);
    item["from"].read(cache.from);
  }
}

void read(const Field& field, std::vector<Volume>& volumes) {
  for (const Field& item : field.items()) {
    item.allow({"name", "to", "read_only", "file"});
    Volume& volume = volumes.emplace_back(Volume{item["name"].text(), item["to"].text()});
    item["read_only"].read(volume.read_only);
    item["file"].read(volume.is_file);
  }
}

// A JSON list of numbers is read as the text that it is written as.
void read(const Field& field, std::vector<unsigned>& cores) {
  field.read(
      cores, +[](std::string_view list) {
        return parse_cores(list.starts_with('[') && list.ends_with(']') ? list.substr(1, list.size() - 2) : list);
      });
}

void read(const Field& field, std::optional<Cpus>& cpus) { field.read(cpus.emplace(), parse_cpus); }

void read(const Field& field, std::set<Control>& waivers) {
  for (const Field& item : field.items()) {
    const auto* found = std::ranges::find(control_names, item.text());
    if (found == std::end(control_names))
      return item.fail("only memory, pids, cpu, cpus, workspace, files and users can be waived");
    waivers.insert(static_cast<Control>(found - std::begin(control_names)));
  }
}

void read(const Field& field, OnOutputLimit& action) {
  const std::string name = field.text();
  if (name != "kill" && name != "truncate") field.fail("must be 'truncate' or 'kill'");
  action = name == "kill" ? OnOutputLimit::kill : OnOutputLimit::truncate;
}

void read(const Field& field, OnMemoryLimit& action) {
  const std::string name = field.text();
  if (name != "kill" && name != "kill_process") field.fail("must be 'kill' or 'kill_process'");
  action = name == "kill" ? OnMemoryLimit::kill : OnMemoryLimit::kill_process;
}

void read(const Field& field, std::shared_ptr<const Request>& partner) {
  Request request;
  read_request_in(field, request);
  partner = std::make_shared<const Request>(std::move(request));
}

// `true` stands for the usual size.
void read(const Field& field, std::optional<TerminalSize>& terminal) {
  if (field.value() == false) return;
  TerminalSize& size = terminal.emplace();
  if (field.value() == true) return;
  field.allow({"rows", "columns"});
  field["rows"].read(size.rows);
  field["columns"].read(size.columns);
}

void read_stack(const Field& field, Inherited<Size>& stack) {
  Size size = stack;
  field.read(
      size, +[](std::string_view given) -> Result<Size> {
        return trim(given) == "unlimited" ? unlimited_size : parse_size(given);
      });
  stack = size;
}

void read_repo_url(const Field& field, std::string& url) { url = without_file_scheme(field.text()); }

json::value write(bool value) { return value; }
json::value write(uint64_t count) { return count; }
json::value write(Size size) { return size == unlimited_size ? write(to_string(size)) : write(size.bytes); }
json::value write(Cpus cpus) { return write(to_string(cpus)); }
json::value write(Duration duration) { return write(to_string(duration)); }
json::value write(const std::string& text) { return json::string(text); }
json::value write(TerminalSize size) { return json::object{{"rows", size.rows}, {"columns", size.columns}}; }
json::value write(Control control) { return json::string(name_of(control)); }
json::value write(OnOutputLimit action) { return write(text(action)); }
json::value write(OnMemoryLimit action) { return write(text(action)); }
json::value write(const std::vector<unsigned>& cores) { return json::value_from(cores); }
json::value write(const std::map<std::string, std::string>& pairs) { return json::value_from(pairs); }

json::value write(const std::shared_ptr<const Request>& partner) { return partner ? to_json(*partner) : json::value(); }

json::value write(const Source& source) {
  if (const auto* host = std::get_if<HostPath>(&source)) return json::object{{"path", host->path}};
  if (const auto* stored = std::get_if<StoredFile>(&source))
    return json::object{{"job", stored->job}, {"artifact", stored->artifact}};
  json::object object;
  put_bytes(object, std::get<Bytes>(source).data);
  return object;
}

json::value write(const Input& input) {
  json::value written = write(input.source);
  put_unless_empty(written.get_object(), "to", input.to);
  put_unless_empty(written.get_object(), "executable", input.executable);
  put_unless_empty(written.get_object(), "digest", input.digest);
  put_unless_empty(written.get_object(), "exclude", input.exclude);
  return written;
}

json::value write(const Mount& mount) {
  json::object object{{"from", mount.from}};
  put_unless_empty(object, "to", mount.to);
  return object;
}

json::value write(const Volume& volume) {
  json::object object{{"name", volume.name}, {"to", volume.to}};
  put_unless_empty(object, "read_only", volume.read_only);
  put_unless_empty(object, "file", volume.is_file);
  return object;
}

json::value write(const Cache& cache) {
  json::object object{{"name", cache.name}, {"to", cache.to}};
  put_unless_empty(object, "read_only", cache.read_only);
  put_unless_empty(object, "private", cache.is_private);
  put_unless_empty(object, "from", cache.from);
  return object;
}

// No CPU limit, like no list of cores, is the most that can be had.
bool is_under(const std::optional<Duration>& cpu, const std::optional<Duration>& ceiling) {
  return !ceiling || (cpu && *cpu <= *ceiling);
}
bool is_under(const std::optional<Cpus>& cpus, const std::optional<Cpus>& ceiling) {
  return !ceiling || (cpus && *cpus <= *ceiling);
}
bool is_under(const std::vector<unsigned>& cores, const std::vector<unsigned>& ceiling) {
  return ceiling.empty() || (!cores.empty() && std::ranges::includes(ceiling, cores));
}
bool is_under(const std::optional<Size>& output, const std::optional<Size>& ceiling) {
  return kept(output) <= kept(ceiling);
}
bool is_under(OnOutputLimit action, OnOutputLimit ceiling) {
  return action == OnOutputLimit::kill || ceiling == OnOutputLimit::truncate;
}
bool is_under(OnMemoryLimit action, OnMemoryLimit ceiling) {
  return action == OnMemoryLimit::kill || ceiling == OnMemoryLimit::kill_process;
}

std::string text(uint64_t count) { return std::to_string(count); }
std::string text(Size size) { return to_string(size); }
std::string text(Duration duration) { return to_string(duration); }
std::string text(const std::optional<Duration>& cpu) { return cpu ? to_string(*cpu) : "none"; }
std::string text(const std::optional<Cpus>& cpus) { return cpus ? to_string(*cpus) : "all"; }
std::string text(const std::optional<Size>& output) { return to_string(kept(output)); }
std::string text(OnOutputLimit action) { return action == OnOutputLimit::kill ? "kill" : "truncate"; }
std::string text(OnMemoryLimit action) { return action == OnMemoryLimit::kill ? "kill" : "kill_process"; }

std::string text(const std::vector<unsigned>& cores) {
  std::vector<std::string> numbers(cores.size());
  std::ranges::transform(cores, numbers.begin(), [](unsigned core) { return std::to_string(core); });
  return cores.empty() ? "all" : "the cores " + join(numbers, ",");
}

}  // namespace entomb::field_types
