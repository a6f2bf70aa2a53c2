#include "tests/support/system_test.hpp"

namespace entomb::test {

struct Installed : SystemTest {};
INSTANTIATE_TEST_SUITE_P(As, Installed, ::testing::Values(root_user), user_name);

TEST_P(Installed, PackageBuildsTheExampleOutsideTheTree) {
  const Finished built = outside(
      "set -e; exec >&2; cmake --install '" ENTOMB_BINARY_DIR "' --prefix $PWD/prefix; cp -r '" ENTOMB_SOURCE_DIR
      "/examples/embed' .; cmake -GNinja -S embed -B b -DCMAKE_PREFIX_PATH=$PWD/prefix; cmake --build b");
  ASSERT_EQ(built.status, 0) << built.err;
  const Launch ordinary{.user = ordinary_user};
  EXPECT_EQ(start_program({path("b/embed")}, ordinary).finish().out, "0123 cancelled signalled=1 child=7\n");
  EXPECT_EQ(start_program({path("prefix/bin/entomb"), "run", "echo", "hi"}, ordinary).finish().out, "hi\n");
}

}  // namespace entomb::test
