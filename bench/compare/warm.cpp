// Short Python programs that start warm, beside the same programs as plain processes with no sandbox.

#include <fstream>

#include "bench/compare/compare.hpp"

namespace entomb::bench {
namespace {

// Each turn runs the next of its programs.
struct Workload {
  const char* imports;  // As the row names it.
  const char* module;
  std::vector<const char*> programs;
};

constexpr const char* running_max = R"(def running_max(numbers):
    return [max(numbers[: i + 1]) for i in range(len(numbers))]
assert running_max([]) == []
assert running_max([1, 3, 2, 5]) == [1, 3, 3, 5]
assert running_max([4, 1]) == [4, 4]
)";

constexpr const char* balanced = R"py(def is_balanced(text):
    """Whether each bracket is closed, and in the right order."""
    awaited = []
    for letter in text:
        if letter in "([":
            awaited.append({"(": ")", "[": "]"}[letter])
        elif letter in ")]" and (not awaited or awaited.pop() != letter):
            return False
    return not awaited
assert is_balanced("")
assert is_balanced("a(b[c])")
assert not is_balanced("([)]")
)py";

constexpr const char* commonest = R"(def commonest(text):
    counts = {}
    for word in text.lower().split():
        counts[word] = counts.get(word, 0) + 1
    return sorted(counts, key=lambda word: (-counts[word], word))[:2]
assert commonest("") == []
assert commonest("b a B c") == ["b", "a"]
assert ", ".join(commonest("x y y")) == "y, x"
)";

constexpr const char* factors = R"(def factors(number):
    found, divisor = [], 2
    while divisor * divisor <= number:
        while number % divisor == 0:
            found.append(divisor)
            number //= divisor
        divisor += 1
    return found + [number] * (number > 1)
assert factors(1) == []
assert factors(360) == [2, 2, 2, 3, 3, 5]
assert abs(sum(factors(9973 * 2)) / 2 - 4987.5) < 1e-9
)";

constexpr const char* with_typing = R"(from typing import List
def running_max(numbers: List[int]) -> List[int]:
    return [max(numbers[: i + 1]) for i in range(len(numbers))]
assert running_max([]) == []
assert running_max([1, 3, 2, 5]) == [1, 3, 3, 5]
assert running_max([4, 1]) == [4, 4]
)";

constexpr const char* with_unittest = R"(import unittest
def running_max(numbers):
    return [max(numbers[: i + 1]) for i in range(len(numbers))]
check = unittest.TestCase()
check.assertEqual(running_max([]), [])
check.assertEqual(running_max([1, 3, 2, 5]), [1, 3, 3, 5])
check.assertEqual(running_max([4, 1]), [4, 4])
)";

constexpr const char* with_numpy = R"(import numpy as np
def running_max(numbers):
    return np.maximum.accumulate(np.array(numbers, dtype=int)).tolist()
assert running_max([]) == []
assert running_max([1, 3, 2, 5]) == [1, 3, 3, 5]
assert running_max([4, 1]) == [4, 4]
)";

// Four turns each. The template is made before them, as it is once in a farm's millions of jobs.
void warm_row(const Workload& workload) {
  constexpr size_t at_once = 4;
  constexpr size_t turns = 4;
  constexpr size_t warm_turn = 400;
  constexpr size_t plain_turn = 100;
  const std::string file = work_folder() + "/program.py";
  Rig rig({.concurrency = at_once});
  Samples unused;
  double ours = 0;
  double theirs = 0;
  for (size_t turn = 0; turn < turns; ++turn) {
    const char* const program = workload.programs[turn % workload.programs.size()];
    std::ofstream(file) << program;
    const Request request{
        .argv = {"python3", "program.py"}, .inputs = {{Bytes{program}, "program.py"}}, .warm = {{workload.module}}};
    if (const JobResult first = rig.run(request); !first.warnings.empty()) give_up(first.warnings.front());
    ours += unused.time([&] { rig.run_many(request, warm_turn); }) / (turns * warm_turn);
    theirs += unused.time([&] { spawn_many({"/usr/bin/python3", file}, plain_turn, at_once); }) / (turns * plain_turn);
  }
  row(formatted("short functions with a few asserts, importing {}", workload.imports), formatted("{:.0f}/s", 1 / ours),
      formatted("no sandbox {:.0f}/s", 1 / theirs), times(theirs / ours));
}

}  // namespace

void compare_warm() {
  warm_row({"nothing", "typing", {running_max, balanced, commonest, factors}});
  warm_row({"`typing`", "typing", {with_typing}});
  warm_row({"`unittest`", "unittest", {with_unittest}});
  warm_row({"`numpy`", "numpy", {with_numpy}});
}

}  // namespace entomb::bench
