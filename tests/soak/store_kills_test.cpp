#include <random>
#include <thread>

#include "core/text/text.hpp"
#include "tests/image/image_test.hpp"
#include "tests/support/scale.hpp"

namespace entomb::test {

// Each round does one piece of work that lasts beyond its job, kills something meanwhile, and looks at what is left.
struct StoreKills : WithImages<ServerTest> {
  // `helper` is any process of a job: among them skopeo, the layer tool, and the Python that is becoming a template.
  enum class Victim { server, launcher, init, helper };

  struct Work {
    std::function<Words(const std::string& mark)> prepare;  // Gives the command during which the kill comes.
    std::function<Document(const std::string& mark)> read;  // A job that prints the mark that is stored.
  };

  void SetUp() override {
    ServerTest::SetUp();
    add_image("base");
    serve();
  }

  // A mixture of two rounds, or a file that is missing, shows in what read_files prints. The victim can be one of
  // this script's own processes, and the job must then fail.
  static std::string write_files(const std::string& mark) {
    return formatted(
        "set -e; mkdir -p /data; rm -f /data/*; all=$(seq 20); for n in $all; do echo {0} >/data/$n.{0}; done", mark);
  }
  static constexpr const char* read_files = "[ $(ls /data | wc -l) = 20 ] && sort -u /data/*";

  Document run_served(Words flags, const std::string& script) {
    flags.insert(flags.begin(), {"run", "--json"});
    flags.insert(flags.end(), {"--", "sh", "-c", script});
    return Document(client(flags).out);
  }

  void kill_one(Victim victim) {
    if (victim == Victim::server) {
      server().signal(SIGKILL);
      server().finish();
      return serve();
    }
    auto candidates = server_group().processes();
    std::erase_if(candidates, [&](const auto& process) {
      const std::string& name = process.second;
      return victim == Victim::helper ? name.starts_with("entomb")
                                      : name != (victim == Victim::init ? "entomb-init" : "entomb-launcher");
    });
    if (candidates.empty()) return;
    const pid_t pid = candidates[random() % candidates.size()].first;
    ::kill(pid, SIGKILL);
    // On a busy host a victim can take a while to die. A job sent meanwhile would rightly be lost with it.
    EXPECT_TRUE(eventually([&] { return ::kill(pid, 0) < 0; })) << pid << " outlived SIGKILL";
  }

  // What was acknowledged must be there. Anything else must be there whole, or not at all.
  void strike(const Work& work) {
    std::string stored = "0";
    const Words first = work.prepare(stored);
    const auto start = Clock::now();
    ASSERT_EQ(client(first).status, 0);
    const Duration usual = Clock::now() - start;
    size_t cut_short = 0;
    for (uint64_t round = 1; round <= scaled(4, 100) && !HasFailure(); ++round) {
      const std::string mark = std::to_string(round);
      Process caller = start_client(work.prepare(mark));
      std::this_thread::sleep_for(usual * (random() % 1000) / 1000);
      kill_one(static_cast<Victim>(round % 4));
      const Finished finished = caller.finish();
      const bool acknowledged = finished.status == 0 && finished.err.find("warning") == std::string::npos;
      cut_short += acknowledged ? 0 : 1;
      const Document found = work.read(mark);
      if (acknowledged || found.out() != stored + "\n") stored = mark;
      EXPECT_EQ(found.out(), stored + "\n") << found << "after: " << finished.status << " " << finished.err;
      EXPECT_EQ(sleepers(), 0U);
    }
    std::cout << cut_short << " were cut short\n";
    EXPECT_GE(cut_short, scaled(0, 10));
    ASSERT_EQ(client(work.prepare("last")).status, 0);
    expect_whole_stores();
  }

  void expect_whole_stores() {
    stop();
    EXPECT_EQ(count_drafts(), 0);
    for (const std::string kind : {"image", "cache"}) {
      for (const std::string& name : split(names(kind), ' ')) EXPECT_EQ(stored({kind, "rm", name}).status, 0);
    }
    EXPECT_EQ(stored({"image", "prune"}).status, 0);  // A build's steps have no name.
    EXPECT_EQ(count_layers(), 0);
    const std::string check =
        "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute('pragma integrity_check'))";
    EXPECT_EQ(outside("for file in state/*.db state/*/*.db; do python3 -c \"" + check + "\" $file; done | uniq").out,
              "('ok',)\n");
  }

  std::mt19937_64 random{first_seed()};
};
INSTANTIATE_TEST_SUITE_P(As, StoreKills, ::testing::Values(ordinary_user), user_name);

// The layout changes each round, so the job that reads it pulls again unless the first pull was stored.
TEST_P(StoreKills, DuringAPull) {
  strike({[&](const std::string& mark) {
            std::string files;
            for (int i = 0; i < 20; ++i) files += formatted("file 644 data/{} {}\n", i, mark);
            make_layout("moving", {busybox_layer, files});
            return Words{"run", "--image", "oci:moving:it", "--", "sh", "-c", ":"};
          },
          [&](const std::string&) { return run_served({"--image", "oci:moving:it"}, read_files); }});
}

// In turns, by a job and by the closing of an open sandbox.
TEST_P(StoreKills, DuringASave) {
  std::string base = "base";
  strike({[&](const std::string& mark) {
            const std::string image = std::exchange(base, "saved");
            if (random() % 2 == 0)
              return Words{"run",   "--image", image, "--user", "root",           "--save",
                           "saved", "--",      "sh",  "-c",     write_files(mark)};
            const std::string box(trim(client({"open", "--image", image, "--user", "root"}).out));
            EXPECT_EQ(client({"exec", box, "--", "sh", "-c", write_files(mark) + "; sleep 999 &"}).status, 0);
            return Words{"close", box, "--save", "saved"};
          },
          [&](const std::string&) { return run_served({"--image", "saved"}, read_files); }});
}

// On disk, and with files of other owners, which take the range of ids to remove.
TEST_P(StoreKills, DuringASnapshot) {
  std::string box;
  strike(
      {[&](const std::string& mark) {
         client({"cancel", box});
         box = trim(client({"open", "--image", "base", "--user", "root", "--disk", "8MiB"}).out);
         EXPECT_EQ(
             client({"exec", box, "--", "sh", "-c", write_files(mark) + "; chown -R 5 /data; chmod 700 /data"}).status,
             0);
         return Words{"snapshot", box, "saved"};
       },
       [&](const std::string&) { return run_served({"--image", "saved", "--user", "root"}, read_files); }});
}

TEST_P(StoreKills, DuringABuild) {
  strike({[&](const std::string& mark) {
            write("context/Dockerfile", "FROM base\nCOPY Dockerfile /\nRUN " + write_files(mark) + "\n");
            return Words{"build", "-q", "-t", "built", "context"};
          },
          [&](const std::string&) { return run_served({"--image", "built"}, read_files); }});
}

// A fork that has been answered has all the files. Either way its origin, if that lives, can go on.
TEST_P(StoreKills, DuringAFork) {
  for (uint64_t round = 0; round < scaled(4, 100) && !HasFailure(); ++round) {
    const std::string box(trim(client({"open", "--image", "base", "--user", "root"}).out));
    ASSERT_EQ(client({"exec", box, "--", "sh", "-c", write_files("1")}).status, 0);
    Process forking = start_client({"fork", box});
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 20'000));
    kill_one(static_cast<Victim>(round % 4));
    for (const std::string& id : {std::string(trim(forking.finish().out)), box}) {
      const Finished read = client({"exec", id, "--", "sh", "-c", read_files});
      EXPECT_TRUE(read.out == "1\n" || (read.status == 125 && read.out.empty())) << read.status << read.err;
      client({"cancel", id});
    }
  }
  ASSERT_EQ(client({"image", "prune"}).status, 0);
  expect_whole_stores();
}

TEST_P(StoreKills, DuringACachesPublication) {
  strike(
      {[](const std::string& mark) { return Words{"run", "--cache", "c:/data", "--", "sh", "-c", write_files(mark)}; },
       [&](const std::string&) { return run_served({"--cache", "c:/data:ro"}, read_files); }});
}

// Each mark needs a template of its own. If it could not be made, the next job starts cold. But a kill during the
// imports looks like a module's own fault, and the same request is then refused for a few seconds.
TEST_P(StoreKills, WhileATemplateIsMade) {
  const auto job = [](const std::string& mark) {
    return Words{"run",  "--json", "--env",   "MARK=" + mark, "--warm-python",
                 "json", "--",     "python3", "-c",           "import os; print(os.environ['MARK'])"};
  };
  strike({job, [&](const std::string& mark) {
            Document result("{}");
            eventually([&] { return (result = Document(client(job(mark)).out)).ending() != "refused warm_failed"; });
            return result;
          }});
}

}  // namespace entomb::test
