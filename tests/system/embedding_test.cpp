#include "tests/support/system_test.hpp"

namespace entomb::test {

struct Installed : SystemTest {};
INSTANTIATE_TEST_SUITE_P(As, Installed, ::testing::Values(root_user), user_name);

TEST_P(Installed, PackageBuildsTheExamplesAndTheReleasedOnesOutsideTheTree) {
  // Both releases had the same embed.cpp.
  write("released.cmake", R"(
add_executable(released_embed ${release}/v1/embed.cpp ${release}/v1/names.cpp)
add_executable(released_steps ${release}/v2/steps.cpp ${release}/v2/names.cpp)
target_link_libraries(released_embed entomb::entomb)
target_link_libraries(released_steps entomb::entomb)
add_library(plugin SHARED plugin.cpp)
target_link_libraries(plugin PRIVATE entomb::entomb)
target_link_options(plugin PRIVATE -Wl,--no-undefined)
file(WRITE ${CMAKE_BINARY_DIR}/host.cpp "int plugin_main(); int main() { return plugin_main(); }")
add_executable(through_plugin ${CMAKE_BINARY_DIR}/host.cpp)
target_link_libraries(through_plugin plugin)
add_executable(from_the_manual manual.cpp)
target_link_libraries(from_the_manual entomb::entomb)
)");
  const Finished built = outside("source='" ENTOMB_SOURCE_DIR "' binary='" ENTOMB_BINARY_DIR
                                 "'"
                                 R"(
set -e; exec >&2
cmake --install "$binary" --prefix $PWD/prefix
cp -r "$source/examples/embed" "$source/tests/release" .
cat released.cmake >>embed/CMakeLists.txt
sed 's/^int main/int plugin_main/; $s/}/return 0; }/' embed/steps.cpp >embed/plugin.cpp
sed -n '/^```cpp/,/^```$/{/^```/!p}' "$source/docs/embedding.md" >embed/manual.cpp
if grep -rE '/usr/|/lib.*\.a\b' prefix/lib*/cmake | grep -v _IMPORT_PREFIX; then exit 1; fi
cmake -GNinja -S embed -B b -DCMAKE_PREFIX_PATH=$PWD/prefix -Drelease=$PWD/release
cmake --build b)");
  ASSERT_EQ(built.status, 0) << built.err;
  const Launch ordinary{.user = ordinary_user};
  for (const char* program : {"b/embed", "b/released_embed"}) {
    EXPECT_EQ(start_program({path(program)}, ordinary).finish().out, "0123 cancelled signalled=1 child=7\n");
  }
  for (const char* program : {"b/steps", "b/released_steps", "b/through_plugin"}) {
    EXPECT_EQ(start_program({path(program)}, {}).finish().out, "hello world\nwall_limit\nname\nout\nexited\n");
  }
  const Finished manual = start_program({path("b/from_the_manual")}, {}).finish();
  EXPECT_EQ(manual.out + manual.err, "exited 0: 7\nsum, 2 bytes\nopen\nwall_limit\n");
  EXPECT_THAT(start_program({path("b/build")}, {}).finish().out, StartsWith("FROM scratch\nWORKDIR /app\nsha256:"));
  EXPECT_EQ(start_program({path("prefix/bin/entomb"), "run", "echo", "hi"}, ordinary).finish().out, "hi\n");
}

}  // namespace entomb::test
