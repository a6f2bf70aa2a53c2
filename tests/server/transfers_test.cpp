// put and get.
#include "tests/server/sandbox_test.hpp"

namespace entomb::test {

SANDBOX_SUITE(Transfers, ordinary_user);

TEST_P(Transfers, FoldersAndLargeFilesArriveWhole) {
  serve();
  open();
  outside(R"(mkdir -p tree/empty; head -c 20M /dev/urandom >tree/large; touch tree/$'\xff\n'; chmod +x tree/large
      ln -s large tree/link; mkfifo tree/fifo; touch tree/skip.tmp)");
  const Finished put = on_box({"put", "tree:deep/er", "--exclude", "*.tmp"});
  EXPECT_EQ(put.status, 0);
  EXPECT_THAT(put.err, HasSubstr("fifo"));
  EXPECT_EQ(exec("cd deep/er; ls -Ab | wc -l; readlink link; [ -x large ] && sha256sum <large").out(),
            "4\nlarge\n" + outside("sha256sum <tree/large").out);

  EXPECT_EQ(outside("$ENTOMB get --socket sock " + box + " deep/er/link | cmp - tree/large").status, 0);
  EXPECT_THAT(on_box({"get", "deep/er/", "--to", "back"}).err, HasSubstr("left out 'link'"));
  EXPECT_EQ(outside("rm tree/{link,fifo,skip.tmp}; diff -r tree back && [ -x back/large ]").status, 0);
  EXPECT_THAT(on_box({"get", "deep/er/", "--to", "back"}).err, HasSubstr("--overwrite"));
  EXPECT_THAT(on_box({"get", "deep"}).err, HasSubstr("pass --to DIR"));
}

TEST_P(Transfers, NoLinkLeadsOutside) {
  const std::string secret = write("secret", "original");
  serve();
  open();
  exec("ln -s " + secret + " file; ln -s " + path("") + " folder; ln -s /proc/1/root" + secret +
       " magic; ln -s /proc/self/mem memory; ln -s /proc/self/fd/3 fd");
  for (const char* name : {"file", "folder/secret", "magic", "memory", "fd", "../../../proc/self/environ"}) {
    const Finished got = on_box({"get", name});
    EXPECT_EQ(got.status, 125) << name;
    EXPECT_EQ(got.out, "") << name;
  }

  write("new", "changed");
  on_box({"put", "new:folder/secret"});
  EXPECT_EQ(on_box({"put", "new:file"}).status, 0);
  EXPECT_EQ(read("secret"), "original");
  EXPECT_EQ(exec("[ ! -L file ] && cat file").out(), "changed");
  EXPECT_THAT(on_box({"put", "new:/usr/new"}).err, HasSubstr("Read-only file system"));
}

TEST_P(Transfers, NothingHangsThemOrMakesThemEndless) {
  serve();
  open({"--workspace", "1MiB", "--artifacts", "1MiB"});
  exec("mkdir d; mkfifo fifo d/fifo; ln -s . d/loop; truncate -s 1T sparse");
  for (const char* name : {"fifo", "/dev/zero"})
    EXPECT_THAT(on_box({"get", name}).err, HasSubstr("neither an ordinary file nor a folder"));
  EXPECT_THAT(on_box({"get", "sparse"}).err, HasSubstr("raise --artifacts"));
  EXPECT_EQ(on_box({"get", "d", "--to", "d"}).out, "wrote 0 files into 'd'\n");

  EXPECT_EQ(on_box({"put", write("small", "small") + ":fifo"}).status, 0);
  EXPECT_EQ(on_box({"get", "fifo"}).out, "small");
  EXPECT_THAT(on_box({"put", write("large", std::string(2 << 20, 'x'))}).err, HasSubstr("raise --workspace"));
  EXPECT_EQ(exec("rm large").ending(), "exited 0");
}

TEST_P(Transfers, StalledReaderOfAGetDelaysNoCommand) {
  serve();
  open();
  exec("yes | head -c 64M >large");
  Process reader = start_on_box({"get", "large"});
  ASSERT_EQ(reader.read_line(), "y");
  EXPECT_EQ(exec("echo beside").out(), "beside\n");
  EXPECT_EQ(close().ending(), "exited 0");
  EXPECT_EQ(reader.finish().status, 125) << "half a file is no success";
}

TEST_P(Transfers, FolderInPlaceOfAFileStaysBeneathItsName) {
  serve();
  open();
  exec("mkdir -p report.xml/.git/hooks; touch report.xml/.git/hooks/pre-commit");
  on_box({"get", "report.xml", "--to", "out"});
  EXPECT_EQ(outside("find out -type f").out, "out/report.xml/.git/hooks/pre-commit\n");
}

}  // namespace entomb::test
