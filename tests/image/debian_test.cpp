// A sandbox with real users is a machine. ./dev builds the Debian for these tests, and the mirror beside it.

#include "tests/image/image_test.hpp"
#include "tests/network/network_test.hpp"

namespace entomb::test {

struct Debian : WithImages<NetworkTest> {
  const std::string debian = ENTOMB_SOURCE_DIR "/build/debian-image";
};
INSTANTIATE_TEST_SUITE_P(As, Debian, ::testing::Values(ordinary_user), user_name);

TEST_P(Debian, ScriptsPrintWhatTheyDoUnderRealRootInAChroot) {
  write("script", read_file(ENTOMB_SOURCE_DIR "/tests/image/as_on_a_machine.sh").value());
  const std::string in_chroot = R"(set -e; mkdir root; mount -t tmpfs -o mode=755 tmpfs root
      tar --numeric-owner --xattrs -xf $0/root.tar -C root
      for name in acl attr sudo iputils-ping libcap2-bin; do
        dpkg-deb --fsys-tarfile $0/mirror/${name}_*.deb | tar --keep-directory-symlink -xC root
      done
      chmod 440 root/etc/sudoers; tar --numeric-owner -cf layer.tar -C root .
      mount -t proc proc root/proc; ip link set lo up
      env -i PATH=/usr/sbin:/usr/bin HOME=/root chroot root bash <script)";
  const Words control{"/usr/bin/unshare",
                      "--mount",
                      "--net",
                      "--pid",
                      "--fork",
                      "bash",
                      "-c",
                      "PATH+=:/usr/sbin; " + in_chroot,
                      debian};
  const Finished real = start_program(control, {.user = root_user}).finish();
  ASSERT_THAT(real.out, AllOf(HasSubstr("65000\ncat: /s: Permission denied"), EndsWith("/etc/issue.gz\n"))) << real.err;

  make_layout("image", {"layer.tar"});
  for (const Words& storage : {Words{}, Words{"--disk", "1GiB"}}) {
    Words flags{"--user", "root", "--stdin", "script", "--cwd", "/"};
    flags.insert(flags.end(), storage.begin(), storage.end());
    EXPECT_EQ(on("oci:image:it", "bash", flags).out(), real.out);
  }
}

TEST_P(Debian, ServicesAreInstalledSavedStartedAndUsed) {
  make_layout("image", {debian + "/root.tar"});
  std::filesystem::create_directory_symlink(debian + "/mirror", path("www/mirror-of-debian"));
  const std::string install = R"(set -e
      echo 'deb [trusted=yes] http://www.example.org/mirror-of-debian ./' >/etc/apt/sources.list
      apt-get -q update
      apt-get -qy install sudo
      sudo DEBIAN_FRONTEND=noninteractive apt-get -qy install --no-install-recommends postgresql openssh-server nginx-light cron curl
      useradd -m -p '*' alice)";
  const Document installed =
      on("oci:image:it", install,
         {"--user", "root", "--allow", "www.example.org:80", "--disk", "2GiB", "--wall", "1h", "--save", "ready"},
         in_world());
  ASSERT_EQ(installed.ending() + installed.message(), "exited 0(absent)") << installed.err();

  const Document used = on("ready", R"sh(set -e
      echo '@reboot alice id -un >/tmp/new && mv /tmp/new /tmp/cron' >/etc/cron.d/once
      for name in postgresql ssh nginx cron; do service $name start >&2; done
      su postgres -c "psql -qAtc 'create table t as select 6 * 7 as n' -c 'select current_user, n from t'"
      su alice -c 'ssh-keygen -qt ed25519 -N "" -f ~/.ssh/id_ed25519; cp ~/.ssh/id_ed25519.pub ~/.ssh/authorized_keys
                   ssh -o StrictHostKeyChecking=no localhost id -un; ssh -tt localhost "stat -c %U \$(tty)" | tr -d "\r"'
      curl -sS localhost | grep -o '<title>.*'
      until [ -e /tmp/cron ]; do sleep 0.1; done; cat /tmp/cron)sh",
                           {"--user", "root", "--wall", "1h"});
  EXPECT_EQ(used.out(), "postgres|42\nalice\nalice\n<title>Welcome to nginx!</title>\nalice\n") << used;
  EXPECT_EQ(on("ready", "ls /var/lib/postgresql/*/main || echo closed").out(), "closed\n");

  serve({}, in_world());
  const std::string db = open({"--image", "ready", "--user", "root", "--group", "task", "--hostname", "db"});
  const Document started =
      exec(db, R"(set -e; cd /etc/postgresql/*/main; echo "listen_addresses = '*'" >>postgresql.conf
      echo 'host all all 198.18.0.0/16 trust' >>pg_hba.conf; usermod -p '' alice
      echo PermitEmptyPasswords yes >>/etc/ssh/sshd_config; service postgresql start; service ssh start)");
  ASSERT_EQ(started.ending(), "exited 0") << started;
  const Finished reached =
      client(run_words("psql -h db -U postgres -Atc 'select inet_client_addr()'; ssh -o StrictHostKeyChecking=no "
                       "alice@db cat /etc/hostname",
                       {"--image", "ready", "--user", "root", "--group", "task"}));
  EXPECT_EQ(reached.out, "198.18.0.2\ndb\n") << reached.err;
}

}  // namespace entomb::test
