#pragma once

#include <filesystem>

#include "core/base/format.hpp"
#include "tests/server/server_test.hpp"

namespace entomb::test {

// As in Debian, /bin is a link. Busybox's shell finds its own commands.
constexpr const char* busybox_layer = R"(
copy 755 usr/bin/sh /bin/busybox
link 777 bin usr/bin
file 644 etc/passwd root:x:0:0::/root:/bin/sh
folder 700 root)";

// Helpers for a fixture. The state folder is `state`, as a server's is.
template <class Base>
class WithImages : public Base {
 protected:
  WithImages() { this->gives_range_ = true; }

  // See make_layout.py. Returns the digest of the image, which is oci:FOLDER:it.
  std::string make_layout(const std::string& folder, const Words& layers, const std::string& config = "{}") {
    const std::string maker = ENTOMB_SOURCE_DIR "/tests/image/make_layout.py";
    Words argv{"/usr/bin/python3", "-I", maker, folder, config};
    argv.insert(argv.end(), layers.begin(), layers.end());
    const Finished made = this->start_program(argv, {.user = root_user}).finish();
    EXPECT_EQ(made.status, 0) << made.err;
    return made.out;
  }
  Finished stored(Words arguments, const Launch& launch = {}) {
    arguments.insert(arguments.end(), {"--state", "state"});
    return this->start(std::move(arguments), launch).finish();
  }
  // With busybox beneath these layers.
  std::string add_image(const std::string& name, Words layers = {}, const std::string& config = "{}") {
    layers.insert(layers.begin(), busybox_layer);
    std::string digest = make_layout(name, layers, config);
    const Finished pulled = stored({"image", "pull", "oci:" + name + ":it", name});
    EXPECT_EQ(pulled.out, name + " " + digest + "\n") << pulled.err;
    return digest;
  }
  static Words words_on(const std::string& image, const std::string& script, Words flags = {}) {
    flags.insert(flags.begin(), {"run", "--state", "state", "--image", image});
    flags.insert(flags.end(), {"--", "sh", "-c", script});
    return flags;
  }
  Document on(const std::string& image, const std::string& script, Words flags = {}, const Launch& launch = {}) {
    flags.emplace_back("--json");
    const Finished finished = this->start(words_on(image, script, std::move(flags)), launch).finish();
    EXPECT_THAT(finished.err, Not(HasSubstr("Sanitizer")));
    return Document(finished.out.empty() ? finished.err : finished.out);
  }
  // Of "image" or "cache".
  std::string names(const std::string& kind, Words flags = {}) {
    flags.insert(flags.begin(), {kind, "ls", "--json"});
    std::string all;
    for (const Document& entry : Document::lines(stored(flags).out)) all += (all.empty() ? "" : " ") + entry["/name"];
    return all;
  }
  [[nodiscard]] ptrdiff_t count_layers() const { return count_entries("state/trees/files"); }
  [[nodiscard]] ptrdiff_t count_drafts() const { return count_entries("state/trees/drafts"); }

 private:
  [[nodiscard]] ptrdiff_t count_entries(const std::string& folder) const {
    std::error_code absent;
    return std::distance(std::filesystem::directory_iterator(this->path(folder), absent), {});
  }
};

#define IMAGE_SUITE(Name, ...)             \
  struct Name : WithImages<ServerTest> {}; \
  INSTANTIATE_TEST_SUITE_P(As, Name, ::testing::Values(__VA_ARGS__), user_name)

}  // namespace entomb::test
