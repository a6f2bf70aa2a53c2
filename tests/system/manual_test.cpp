#include "core/text/text.hpp"
#include "tests/support/system_test.hpp"

namespace entomb::test {

struct Manual : SystemTest {};
INSTANTIATE_TEST_SUITE_P(As, Manual, ::testing::Values(root_user), user_name);

TEST_P(Manual, IsInstalledRendersCleanlyAndHasAllOfTheHelp) {
  const Finished page = outside("cmake --install '" ENTOMB_BINARY_DIR
                                "' --component manual --prefix $PWD >/dev/null && "
                                "groff -man -ww -Tutf8 -P-cbou -rLL=300n share/man/man1/entomb.1 | tr -s ' \n' ' '");
  EXPECT_EQ(page.err, "");
  EXPECT_EQ(outside("groff -man -ww -Tutf8 -z share/man/man1/entomb.1").err, "");

  // Commands and flags are indented, and so are the examples.
  const auto indented = [](const std::string& help) {
    Words lines = split(help, '\n');
    std::erase_if(lines, [](const std::string& line) { return !line.starts_with("  "); });
    return lines;
  };
  size_t checked = 0;
  for (const std::string& entry : indented(entomb({"--help"}).out)) {
    if (entry.starts_with("  entomb")) continue;
    const std::string command = entry.substr(2, entry.find("  ", 2) - 2);
    EXPECT_THAT(page.out, HasSubstr("entomb " + command + " [FLAGS]"));
    for (const std::string& line : indented(entomb(split(command + " --help", ' ')).out)) {
      const size_t long_name = line[4] == ',' ? 5 : 0;  // After "  -j,".
      EXPECT_THAT(page.out, HasSubstr(join(split(line.substr(long_name), ' '), " ")));
      ++checked;
    }
  }
  EXPECT_GT(checked, 200U);
}

}  // namespace entomb::test
