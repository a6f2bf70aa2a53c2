#include "tests/support/system_test.hpp"

namespace entomb::test {

SYSTEM_SUITE(OrdinaryPrograms);

TEST_P(OrdinaryPrograms, PythonPoolsThreadsAndTerminals) {
  EXPECT_EQ(job(python("import multiprocessing as m; print(m.Pool(2).map(abs, [-1]))")).out(), "[1]\n");
  EXPECT_EQ(job(python("import asyncio, time; asyncio.run(asyncio.to_thread(time.sleep, .2))")).ending(), "exited 0");
  EXPECT_EQ(job(python("import pty; pty.spawn(['tty'])")).out(), "/dev/pts/0\r\n");
}

TEST_P(OrdinaryPrograms, AlternativesAndTimeZoneAreAsOnTheHost) {
  const std::string script = "awk 'BEGIN{print 1}' && cc --version && date -d @0 +%Z";
  EXPECT_EQ(job(script).out(), outside(script).out);
}

TEST_P(OrdinaryPrograms, UserHasANameAndAHome) {
  EXPECT_EQ(job("whoami && id -gn && touch ~/x && pwd && umask").out(), "job\njob\n/workspace\n0022\n");
}

TEST_P(OrdinaryPrograms, LoopbackAndOwnNameWork) {
  const Document result = job(python(R"(
import socket
server = socket.create_server(('localhost', 8000))
socket.create_connection(('localhost', 8000)).send(b'hi')
print(server.accept()[0].recv(2), socket.gethostbyname(socket.gethostname()), socket.if_nameindex()[0])
)"));
  EXPECT_EQ(result.out(), "b'hi' 127.0.1.1 (1, 'lo')\n") << result;
}

TEST_P(OrdinaryPrograms, StandardStreamsHaveTheirNames) {
  const Document result =
      job("cat <(echo a); echo b >/dev/stdout; echo c >/dev/stderr; cat /dev/stdin", {"--stdin", write("in", "d\n")});
  EXPECT_EQ(result.out(), "a\nb\nd\n");
  EXPECT_EQ(result.err(), "c\n");
}

ORDINARY_USER_SUITE(Toolchains);

TEST_P(Toolchains, AddressSanitizer) {
  const Document result = job("echo 'int main(){}' | cc -xc -fsanitize=address - && ./a.out", {"--memory", "512MiB"});
  EXPECT_EQ(result.ending(), "exited 0") << result;
}

TEST_P(Toolchains, Node) { EXPECT_EQ(job("node -e 'console.log(6 * 7)'").out(), "42\n"); }

TEST_P(Toolchains, Java) {
  write("A.java",
        "class A { public static void main(String[] a) { System.out.println(new "
        "java.security.SecureRandom().nextInt(1)); } }");
  EXPECT_EQ(job("java A.java", {"--input", "A.java"}).out(), "0\n");
}

TEST_P(Toolchains, JavaAndNodeSizeTheirHeapsFromTheLimit) {
  write("A.java", R"(class A { public static void main(String[] a) {
      byte[][] live = new byte[60 << 4][];
      for (int i = 0; i < 40000; ++i) live[i % live.length] = new byte[1 << 16];
      System.out.println(Runtime.getRuntime().maxMemory() >> 20 < 256); } })");
  EXPECT_EQ(job("java A.java", {"--input", "A.java", "--memory", "256MiB"}).out(), "true\n");
  const Document node =
      job("node -e 'live = Array(960); for (i = 0; i < 40000; ++i) live[i % 960] = Array(8192).fill(i)'",
          {"--memory", "256MiB"});
  EXPECT_EQ(node.ending(), "exited 0") << node;
}

TEST_P(Toolchains, Go) {
  write("a.go", "package main\nfunc main() { println(42) }\n");
  EXPECT_EQ(job("go run a.go", {"--input", "a.go"}).err(), "42\n");
}

TEST_P(Toolchains, Rust) {
  write("a.rs", "fn main() { println!(\"42\"); }");
  EXPECT_EQ(job("rustc a.rs && ./a", {"--input", "a.rs"}).out(), "42\n");
}

TEST_P(Toolchains, BatchCompilesTheProjectsOwnSources) {
  std::filesystem::copy(ENTOMB_SOURCE_DIR "/core", path("core"), std::filesystem::copy_options::recursive);
  write("core/broken.cpp", "int main( {");
  std::string lines;
  for (const std::string file : {"base/result", "base/digest", "job/capture", "job/command_lifecycle", "broken"}) {
    lines += request_line("c++ -std=c++20 -I. -c core/" + file + ".cpp");
  }
  const auto results = batch(lines, {"-j", "8", "--mount", "core:core"});
  ASSERT_THAT(results, SizeIs(5));
  for (const Document& result : results) {
    EXPECT_EQ(result.ending(), result["/line"] == "5" ? "exited 1" : "exited 0") << result;
    EXPECT_GT(result.number("/usage/user_ns") + result.number("/usage/system_ns"), 0);
    EXPECT_GT(result.number("/usage/peak_memory_bytes"), 1 << 20);
  }
}

}  // namespace entomb::test
