#include "tests/support/system_test.hpp"

namespace entomb::test {

struct Dev : SystemTest {};
INSTANTIATE_TEST_SUITE_P(As, Dev, ::testing::Values(root_user), user_name);

TEST_P(Dev, NamesEveryToolThatIsTooOldBeforeItDoesAnything) {
  write("old/cmake", "#!/bin/sh\necho cmake version 3.9.4; echo $1 >>asked", 0755);
  write("old/c++", "#!/bin/sh\necho 11", 0755);
  const Finished refused = outside("PATH=$PWD/old:$PATH '" ENTOMB_SOURCE_DIR "/dev' build");
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err, EndsWith(":\n  CMake is 3.9.4, and must be 3.25 or newer\n"
                                    "  c++ is 11, and must be 12 or newer\n"));
  EXPECT_EQ(read("asked"), "--version\n");
}

}  // namespace entomb::test
