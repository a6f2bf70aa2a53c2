// Debian's docker-registry, in a network that leads nowhere else.

#include "tests/image/image_test.hpp"
#include "tests/network/network_test.hpp"

namespace entomb::test {

struct Registries : WithImages<NetworkTest> {
  void TearDown() override {
    registry_.reset();
    NetworkTest::TearDown();
  }

  // It listens on port 5000 of every address, and has oci:image:it as team/app:1. `settings` go beneath "http:".
  void start_registry(const std::string& settings = "", const std::string& login = "") {
    write("registry.yml", formatted("version: 0.1\nlog: {{level: error, accesslog: {{disabled: true}}}}\n"
                                    "storage: {{filesystem: {{rootdirectory: {}}}}}\nhttp:\n  addr: :5000\n{}\n",
                                    path("registry"), settings));
    registry_.emplace(start_program({"/usr/bin/docker-registry", "serve", "registry.yml"},
                                    {.prepare = in_world().prepare, .user = root_user}));
    shell(
        "for i in {1..600}; do (: </dev/tcp/127.0.0.1/5000) 2>/dev/null && break; sleep .1; done; skopeo copy -q "
        "--dest-tls-verify=false " +
        login + " oci:image:it docker://127.0.0.1:5000/team/app:1");
  }
  void stop_registry() { registry_.reset(); }

 private:
  std::optional<Process> registry_;
};
INSTANTIATE_TEST_SUITE_P(As, Registries, ::testing::Values(ordinary_user), user_name);

TEST_P(Registries, JobPullsOnlyWhatItNamesAndLacks) {
  const std::string digest = make_layout("image", {busybox_layer});
  start_registry();
  EXPECT_EQ(on("app:1", "true", {}, in_world()).ending(), "refused image_failed");
  const Document first = on("docker://127.0.0.1:5000/team/app:1", "echo ran", {}, in_world());
  EXPECT_EQ(first.out() + first["/image"] + first["/network/0/fetch"], "ran\n" + digest + "true") << first;
  EXPECT_EQ(on("docker://localhost:5000/team/app@" + digest, "true", {}, in_world())["/image"], digest);
  EXPECT_THAT(on("docker://localhost:5000/team/app:2", "true", {}, in_world()).message(),
              HasSubstr("manifest unknown"));

  // A pinned digest holds even if the registry lies.
  const std::string other = make_layout("other", {busybox_layer, "file 644 other x"});
  write("www/v2/index.html", "{}");
  write("www/v2/app/manifests/" + digest, read("other/blobs/sha256/" + other.substr(7)));
  EXPECT_THAT(on("docker://www.example.org/app@" + digest, "true", {}, in_world()).message(),
              HasSubstr("another image"));
  stop_registry();
  EXPECT_EQ(on("docker://127.0.0.1:5000/team/app:1", "echo ran", {}, in_world()).out(), "ran\n");
  EXPECT_EQ(count_layers(), 1);
}

TEST_P(Registries, BuildPullsWhatTheStoreLacks) {
  make_layout("image", {busybox_layer});
  start_registry();
  write("context/Dockerfile", "ARG TAG=1\nFROM 127.0.0.1:5000/team/app:$TAG\nRUN echo built >/file");
  const Words build{"build", "-t", "built", "context"};
  EXPECT_THAT(stored(build, in_world()).err, HasSubstr("pull docker://127.0.0.1:5000/team/app:1"));
  EXPECT_EQ(on("built", "cat /file").out(), "built\n");
  EXPECT_THAT(stored({"build", "-t", "built", "--build-arg", "TAG=2", "context"}, in_world()).err,
              AllOf(HasSubstr("line 2: "), HasSubstr("manifest unknown")));
  stop_registry();
  EXPECT_THAT(stored(build, in_world()).err, AllOf(HasSubstr("cached"), Not(HasSubstr("pull"))));
}

TEST_P(Registries, PasswordAndCertificateAreCheckedAndReachNoJob) {
  make_layout("image", {busybox_layer});
  shell("htpasswd -Bbc passwords me 'hunter2:x' 2>/dev/null");
  start_registry("  tls: {certificate: certificate.pem, key: key.pem}\nauth: {htpasswd: {realm: r, path: passwords}}",
                 "--dest-creds me:hunter2:x");
  write("right", "\xEF\xBB\xBFme:hunter2:x\r\n");
  write("wrong", "me:hunter2");
  const std::string image = "docker://www.example.org:5000/team/app:1";
  EXPECT_THAT(on(image, "true", {}, in_world()).message(), HasSubstr("--image-credential"));
  EXPECT_THAT(on(image, "true", {"--image-credential", "wrong"}, in_world()).message(),
              AllOf(HasSubstr("authentication required"), Not(HasSubstr("hunter2"))));
  EXPECT_THAT(on(image, "true", {"--image-credential", "right"}, in_world(false)).message(), HasSubstr("certificate"));
  const std::string inside = "docker://private.example.org:5000/team/app:1";
  EXPECT_THAT(on(inside, "true", {"--image-credential", "right"}, in_world()).message(), HasSubstr("--image-address"));
  const Document result = on(inside, "env; grep -r hunter2 /etc /tmp /home",
                             {"--image-credential", "right", "--image-address", "10.9.8.7"}, in_world());
  EXPECT_THAT(result.out(), AllOf(HasSubstr("USER=job"), Not(HasSubstr("hunter2")), Not(HasSubstr("proxy")))) << result;

  serve({"--policy", write("policy.toml", formatted(R"([principals.farm]
uid = 43240
argv = true
images = ["docker://*.example.org:5000/team"]
[images."docker://www.example.org:5000/team"]
credential = "{}"
)",
                                                    path("right")))},
        in_world());
  EXPECT_EQ(client({"run", "--image", image, "--", "sh", "-c", "echo ran"}, 43240).out, "ran\n");
  EXPECT_THAT(client({"image", "pull", image, "own"}, 43240).err, HasSubstr("save"));

  // Without a policy, a pull finds the login that skopeo or docker has stored.
  shell("skopeo login --tls-verify=false --authfile .docker/config.json -u me -p hunter2:x other.example.org:5000");
  EXPECT_EQ(on("docker://other.example.org:5000/team/app:1", "echo ran", {}, in_world()).out(), "ran\n");
  EXPECT_EQ(outside("grep -rlaF -e hunter2 -e $(echo -n me:hunter2:x | base64) state").out, "");
}

TEST_P(Registries, PullFetchesOnlyMissingLayersAndOutlastsFaultsThatPass) {
  // A layout's files, where a registry has them.
  const auto publish = [&](const std::string& tag, const std::string& layer) {
    const std::string digest = make_layout(tag, {busybox_layer, layer});
    for (const auto& blob : std::filesystem::directory_iterator(path(tag + "/blobs/sha256")))
      write("www/v2/flaky/blobs/sha256:" + blob.path().filename().string(), read_file(blob.path(), SIZE_MAX).value());
    write("www/v2/flaky/manifests/" + tag, read(tag + "/blobs/sha256/" + digest.substr(7)));
    return "docker://www.example.org/flaky:" + tag;
  };
  write("www/v2/index.html", "{}");
  const Finished first = stored({"image", "pull", publish("1", "file 644 f one"), "one"}, in_world());
  EXPECT_THAT(first.err, AllOf(HasSubstr("Trying again"), HasSubstr("blob 1 of 2")));
  EXPECT_THAT(requests(), AllOf(HasSubstr("answered 503"), HasSubstr("cut short")));
  EXPECT_EQ(on("one", "cat /f").out(), "one");

  const std::string second = publish("2", "file 644 f two");
  serve({}, in_world());
  EXPECT_EQ(client({"image", "pull", second, "two"}).err, "entomb: Copying blob 2 of 2, 0.0 MiB\n");
  EXPECT_EQ(shell("grep -c manifests/2 requests.log"), "2\n");
  EXPECT_EQ(on("two", "cat /f").out(), "two");
  EXPECT_EQ(count_layers(), 3);
}

// ./dev builds the image, and the mirror beside it.
TEST_P(Registries, DebianIsPulledSetUpAsRootSavedAndRunsACheckoutsTests) {
  const std::string debian = ENTOMB_SOURCE_DIR "/build/debian-image";
  make_layout("image", {debian + "/root.tar"});
  std::filesystem::copy(debian + "/mirror", path("www/mirror-of-debian"));
  start_registry();
  const Finished pulled = stored({"image", "pull", "docker://127.0.0.1:5000/team/app:1", "debian"}, in_world());
  ASSERT_EQ(pulled.status, 0) << pulled.err;
  EXPECT_THAT(pulled.err, HasSubstr("Copying blob 1 of 1"));

  write("own/DEBIAN/control", "Package: own\nVersion: 1\nArchitecture: all\nMaintainer: tests\nDescription: x\n");
  write("own/usr/share/own", "");
  write("wheel/tiny.py", "word = 'installed'");
  write("wheel/tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n");
  write("wheel/tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n");
  write("wheel/tiny-1.dist-info/RECORD", "");
  write("repo/sum.c", "#include <stdio.h>\nint main(void) { printf(\"%d\\n\", 3 + 4); }\n");
  write("repo/Makefile", "test:\n\t@tcc sum.c -o sum && test `./sum` = 7 && echo passed\n");
  shell(R"(dpkg-deb -b own own.deb; (cd wheel; python3 -m zipfile -c ../www/tiny-1-py3-none-any.whl *)
      cd repo; git init -q; git add .; git -c user.name=a -c user.email=a@b.c commit -qm one)");
  const Document set_up =
      on("debian", R"(set -e
      echo 'deb [trusted=yes] http://www.example.org/mirror-of-debian ./' >/etc/apt/sources.list
      apt-get -q update; apt-get -qy install --no-install-recommends tcc libc6-dev make python3-pip
      dpkg -i own.deb; useradd -m tester
      pip install --break-system-packages http://www.example.org/tiny-1-py3-none-any.whl)",
         {"--user", "root", "--allow", "www.example.org:80", "--input", "own.deb", "--save", "ready"}, in_world());
  ASSERT_EQ(set_up.ending() + set_up.message(), "exited 0(absent)") << set_up.err();

  const Document tests = on("ready", "make test; ls /usr/share/own; getent passwd tester", {"--repo", "repo"});
  EXPECT_EQ(tests.out(), "passed\n/usr/share/own\ntester:x:1000:1000::/home/tester:/bin/sh\n") << tests;
  for (const char* user : {"job", "root"}) {
    const Finished warm = entomb({"run", "--state", "state", "--image", "ready", "--user", user, "--warm-python",
                                  "tiny", "--", "python3", "-c", "import tiny; print(tiny.word)"});
    EXPECT_EQ(warm.out + warm.err, "installed\n");
  }
}

}  // namespace entomb::test
