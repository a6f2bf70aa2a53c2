// With a count, asks that many times and waits for each answer. Without one, answers until its input ends.

#include <unistd.h>

#include <array>
#include <cstdlib>

int main(int argc, char** argv) {
  std::array<char, 2> line{'?', '\n'};
  const auto say = [&] { return ::write(STDOUT_FILENO, line.data(), line.size()) > 0; };
  const auto hear = [&] { return ::read(STDIN_FILENO, line.data(), line.size()) > 0; };
  if (argc < 2) {
    while (hear() && say()) continue;
    return 0;
  }
  for (long left = std::strtol(argv[1], nullptr, 10); left > 0; --left) {
    if (!say() || !hear()) return 1;
  }
}
