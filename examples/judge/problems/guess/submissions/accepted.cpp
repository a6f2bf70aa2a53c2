#include <cstdio>

int main() {
  char reply[8] = "";
  for (int low = 1, high = 1000; reply[0] != 'c';) {
    const int guess = (low + high) / 2;
    std::printf("%d\n", guess);
    std::fflush(stdout);
    if (std::scanf("%7s", reply) != 1) return 1;
    reply[0] == 'h' ? low = guess + 1 : high = guess - 1;
  }
}
