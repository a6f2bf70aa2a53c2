// In the sanitized build the C++ library's headers check bounds, and call these when one is passed. The launcher is not
// linked with the library that would have them.

#include <array>

#ifdef _GLIBCXX_ASSERTIONS
// NOLINTNEXTLINE(bugprone-reserved-identifier)
void std::__glibcxx_assert_fail(const char*, int, const char*, const char*) noexcept { __builtin_trap(); }
// The checks keep the compiler from proving that substr() is in range.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
void std::__throw_out_of_range_fmt(const char*, ...) { __builtin_trap(); }
#endif
