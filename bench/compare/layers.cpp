// Saving, forking and pulling beside podman, building beside buildah, and what many layers and many images cost.

#include <map>

#include "bench/compare/compare.hpp"
#include "core/base/files.hpp"
#include "core/text/text.hpp"

namespace entomb::bench {
namespace {

std::string layers_state() { return work_folder() + "/layers/state"; }

// Runs bench/NAME.sh. For each of its measures, it gives Entomb's times and the other's.
std::map<std::string, std::pair<Samples, Samples>> turns_of(std::string_view name) {
  shell(formatted("mkdir {0}; PATH=$PATH:/usr/sbin '{1}/{0}.sh' \"$PWD/{0}\" '{2}' '{3}' >turns", name, BENCH_FOLDER,
                  ENTOMB_PROGRAM, DEBIAN_ROOT));
  std::map<std::string, std::pair<Samples, Samples>> turns;
  for (const std::string& line : split(must(read_file(work_folder() + "/turns")), '\n')) {
    const Argv words = split(line, ' ');
    turns[words.at(0)].first.add(std::stod(words.at(1)));
    turns[words.at(0)].second.add(std::stod(words.at(2)));
  }
  return turns;
}

void rows_beside_podman() {
  auto turns = turns_of("layers");
  constexpr const char* rows[][3] = {{"save-debian", "saving one small file", "`podman commit`"},
                                     {"save-many", "the same on an image of 200,000 files", "`podman commit`"},
                                     {"fork", "forking with 10 MiB of changes, and a command", "`commit` and `run`"},
                                     {"pull", "pulling 2 GiB, within 256 MiB of memory", "`podman pull`"}};
  for (const auto& [key, measure, name] : rows) median_row(measure, turns[key].first, turns[key].second, name);
}

void save_as_root(Rig& rig, const std::string& image, const std::string& script, const std::string& name) {
  if (!rig.run({.argv = {"sh", "-c", script}, .image = image, .user = "root", .save = name}).succeeded())
    give_up("a save has failed");
}

void depth_rows() {
  Rig rig({.concurrency = 8, .store = {layers_state()}});
  for (int i = 1; i < 40; ++i) save_as_root(rig, i == 1 ? "debian" : "deep", formatted("touch /usr/bin/{}", i), "deep");
  const auto job = [&](const char* image, const char* user) {
    return [&rig, image, user] { rig.run({.argv = {"/usr/bin/true"}, .image = image, .user = user}); };
  };
  for (const char* user : {"job", "root"}) {
    const auto times = take_turns(rig, {job("deep", user), job("debian", user)});
    median_row(formatted("a job on 40 layers, as `{}`", user), times[0], times[1], "on one");
  }
}

double mebibytes_in(const std::string& folder) {
  shell(formatted("du -sk '{}' >used", folder));
  return std::stod(must(read_file(work_folder() + "/used"))) / 1024;
}

void room_row() {
  const std::string state = work_folder() + "/family";
  shell(formatted(
      "mkdir base; tar -xf '{}' -C base --exclude './dev/*'; '{}' image pull ./base base --state family >/dev/null",
      DEBIAN_ROOT, ENTOMB_PROGRAM));
  Rig rig({.store = {state}});
  for (int i = 0; i < 1000; ++i) save_as_root(rig, "base", "head -c 1M /dev/urandom >/own", formatted("i{}", i));
  const double ideal = mebibytes_in("base") + 1000;
  const double used = mebibytes_in(state);
  row("1,000 images that add 1 MiB each, on disk", formatted("{:.0f} MiB", used),
      formatted("their files {:.0f} MiB", ideal), times(used / ideal));
}

}  // namespace

void compare_layers() {
  rows_beside_podman();
  depth_rows();
  room_row();
}

void compare_builds() {
  auto turns = turns_of("builds");
  constexpr const char* rows[][2] = {{"uncached", "30 short steps, none cached"},
                                     {"cached", "the same, all cached"},
                                     {"context", "copying a context of 20,000 files"}};
  for (const auto& [key, measure] : rows) median_row(measure, turns[key].first, turns[key].second, "buildah");
}

void count_open_on_image() {
  constexpr size_t most = 10'000;
  shell(
      formatted("mkdir tiny; cp --parents --dereference /usr/bin/true $(ldd /usr/bin/true | grep -o '/[^ ]*') tiny; "
                "'{}' image pull ./tiny tiny --state crowded >/dev/null",
                ENTOMB_PROGRAM));
  set_open_files(20'000);
  const auto engine = must(Engine::create({.output_memory = gibibytes(32), .store = {work_folder() + "/crowded"}}));
  size_t count = 0;
  for (; count < most; ++count) {
    const Result<std::string> sandbox = engine->open({.image = "tiny", .user = "root"});
    if (!sandbox) break;
    run_true(*engine, sandbox.value());
  }
  row("sandboxes open at once on an image, under `ulimit -n 20000`", std::to_string(count), "", "");
}

}  // namespace entomb::bench
