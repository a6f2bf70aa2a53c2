#include "tests/support/system_test.hpp"

namespace entomb::test {

struct Installed : SystemTest {};
INSTANTIATE_TEST_SUITE_P(As, Installed, ::testing::Values(root_user), user_name);

TEST_P(Installed, PackageBuildsTheExampleAndTheReleasedOneOutsideTheTree) {
  const Finished built = outside(
      "set -e; exec >&2; cmake --install '" ENTOMB_BINARY_DIR "' --prefix $PWD/prefix; cp -r '" ENTOMB_SOURCE_DIR
      "/examples/embed' .; cp '" ENTOMB_SOURCE_DIR "'/tests/release/v1/embed.cpp embed/old.cpp; cp '" ENTOMB_SOURCE_DIR
      "'/tests/release/v1/names.cpp embed; "
      "printf '%s\\n' 'add_executable(released old.cpp names.cpp)' "
      "'target_link_libraries(released entomb::entomb)' >>embed/CMakeLists.txt; "
      "cmake -GNinja -S embed -B b -DCMAKE_PREFIX_PATH=$PWD/prefix; cmake --build b");
  ASSERT_EQ(built.status, 0) << built.err;
  const Launch ordinary{.user = ordinary_user};
  for (const char* program : {"b/embed", "b/released"}) {
    EXPECT_EQ(start_program({path(program)}, ordinary).finish().out, "0123 cancelled signalled=1 child=7\n");
  }
  EXPECT_EQ(start_program({path("b/steps")}, {}).finish().out, "hello world\nwall_limit\nname\nout\nexited\n");
  EXPECT_EQ(start_program({path("prefix/bin/entomb"), "run", "echo", "hi"}, ordinary).finish().out, "hi\n");
}

}  // namespace entomb::test
