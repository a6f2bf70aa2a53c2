// In the sanitized build the C++ library's headers check bounds, and call this when one is passed. The launcher is not
// linked with the library that would have it.

#include <array>

#ifdef _GLIBCXX_ASSERTIONS
// NOLINTNEXTLINE(bugprone-reserved-identifier)
void std::__glibcxx_assert_fail(const char*, int, const char*, const char*) noexcept { __builtin_trap(); }
#endif
