#include <cstdio>

int main() {
  int n, a = 2;
  if (std::scanf("%d", &n) != 1) return 1;
  while (n % a != 0) ++a;
  std::printf("%d %d\n", a, n / a);
}
