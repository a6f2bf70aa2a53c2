// A job on a stored image, beside one on the host's /usr, and beside runc on the same root.

#include "bench/compare/compare.hpp"

namespace entomb::bench {
namespace {

// Both hold the host's own `true` and its libraries, so the command's work is the same everywhere.
constexpr const char* make_images = R"(mkdir root
cp --parents --dereference /usr/bin/true $(ldd /usr/bin/true | grep -o '/[^ ]*') root
"$1" image pull ./root small --state images >/dev/null
cp -a root large; mkdir large/data; head -c 1G /dev/zero >large/data/bytes
(cd large/data; seq 100000 | xargs touch)
"$1" image pull ./large large --state images >/dev/null
rm -r large
runc spec
sed -i 's|"sh"|"/usr/bin/true"|; s|"terminal": true|"terminal": false|; s|"rootfs"|"root"|' config.json)";

}  // namespace

void compare_images() {
  shell(formatted("set -- {}; {}", ENTOMB_PROGRAM, make_images));
  const std::string state = work_folder() + "/images";
  const Argv command{"/usr/bin/true"};
  Rig rig({.concurrency = 8, .store = {state}});
  const auto job_on = [&](const char* image) { return [&, image] { rig.run({.argv = command, .image = image}); }; };
  const auto ready = take_turns(rig, {job_on(""), job_on("small"), job_on("large")});
  median_row("a job on a stored image of 3 files: median", ready[1], ready[0], "the host's `/usr`");
  median_row("the same, of 1 GiB and 100,000 files", ready[2], ready[0], "the host's `/usr`");

  const auto run_on = [&](const char* image) {
    return [&, image] { reap(spawn({ENTOMB_PROGRAM, "run", "--state", state, "--image", image, "--", command[0]})); };
  };
  // Its cgroup is a relative one, and so lies beneath this program's.
  const Argv runc{"/usr/sbin/runc", "--root",      work_folder() + "/runc", "run",
                  "--bundle",       work_folder(), "entomb-bench"};
  const auto cold = take_turns(rig, {[&] { reap(spawn(runc)); }, run_on("small"), run_on("large")});
  median_row("`entomb run --image`, the whole process: median", cold[1], cold[0], "`runc run`");
  median_row("the same, on the large image", cold[2], cold[0], "`runc run`");
}

}  // namespace entomb::bench
