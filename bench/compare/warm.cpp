// Short Python programs that start warm, beside the same programs as plain processes with no sandbox.

#include <fstream>

#include "bench/compare/compare.hpp"

namespace entomb::bench {
namespace {

struct Workload {
  const char* module;
  const char* program;
};

constexpr Workload workloads[] = {{"typing", R"(from typing import List
def running_max(numbers: List[int]) -> List[int]:
    return [max(numbers[: i + 1]) for i in range(len(numbers))]
assert running_max([]) == []
assert running_max([1, 3, 2, 5]) == [1, 3, 3, 5]
assert running_max([4, 1]) == [4, 4]
)"},
                                  {"unittest", R"(import unittest
def running_max(numbers):
    return [max(numbers[: i + 1]) for i in range(len(numbers))]
check = unittest.TestCase()
check.assertEqual(running_max([]), [])
check.assertEqual(running_max([1, 3, 2, 5]), [1, 3, 3, 5])
check.assertEqual(running_max([4, 1]), [4, 4])
)"},
                                  {"numpy", R"(import numpy as np
def running_max(numbers):
    return np.maximum.accumulate(np.array(numbers, dtype=int)).tolist()
assert running_max([]) == []
assert running_max([1, 3, 2, 5]) == [1, 3, 3, 5]
assert running_max([4, 1]) == [4, 4]
)"}};

}  // namespace

// Four turns each. The template is made before them, as it is once in a farm's millions of jobs.
void compare_warm() {
  constexpr size_t at_once = 4;
  constexpr size_t warm_turn = 400;
  constexpr size_t plain_turn = 100;
  const std::string file = work_folder() + "/program.py";
  for (const auto& [module, program] : workloads) {
    std::ofstream(file) << program;
    const Request request{
        .argv = {"python3", "program.py"}, .inputs = {{Bytes{program}, "program.py"}}, .warm = {{module}}};
    Rig rig({.concurrency = at_once});
    rig.run(request);
    Samples unused;
    double ours = 0;
    double theirs = 0;
    for (int round = 0; round < 4; ++round) {
      ours += unused.time([&] { rig.run_many(request, warm_turn); }) / (4 * warm_turn);
      theirs += unused.time([&] { spawn_many({"/usr/bin/python3", file}, plain_turn, at_once); }) / (4 * plain_turn);
    }
    row(formatted("short functions with a few asserts, importing `{}`", module), formatted("{:.0f}/s", 1 / ours),
        formatted("no sandbox {:.0f}/s", 1 / theirs), times(theirs / ours));
  }
}

}  // namespace entomb::bench
