// The state folder of the second release. Only commands look at it, so a later release may store it in another way.

#include <sched.h>

#include "tests/release/release.hpp"

namespace entomb::test {
namespace {

// Each file of v2/seen holds what v2/describe.sh printed in a job of the release.
struct SeenTree {
  std::string name;
  Words flags;
};

const SeenTree seen_images[] = {{"pulled", {"--image", "pulled"}},
                                {"saved", {"--image", "saved"}},
                                {"registry", {"--image", "app:1"}},
                                {"team-a-pulled", {"--image", "pulled", "--as", "team-a"}},
                                {"team-a-saved", {"--image", "own-box", "--as", "team-a"}}};
const SeenTree seen_caches[] = {{"cache", {}}, {"team-a-cache", {"--as", "team-a"}}};

}  // namespace

struct SecondState : SecondReleaseTest {
  Finished on_state(Words words, const Launch& launch = {}) {
    words.insert(std::ranges::find(words, "--"), {"--state", "state"});
    return start(std::move(words), launch).finish();
  }
  // The images hold only data, so their programs are the host's.
  Finished on_image(const std::string& script, Words flags, const Launch& launch = {}) {
    flags.insert(flags.begin(), {"run", "--mount", "/usr"});
    flags.insert(flags.end(), {"--", "sh", "-c", script});
    return on_state(std::move(flags), launch);
  }

  void expect_seen(const SeenTree& tree, const std::string& folders, const Launch& launch = {}) {
    Words flags = tree.flags;
    flags.insert(flags.end(), {"--stdin", "v2/describe.sh"});
    const Finished described = on_image("sh -s " + folders, flags, launch);
    EXPECT_EQ(described.out, released_file("v2/seen/" + tree.name + ".txt")) << tree.name << ": " << described.err;
  }
  void expect_image(const SeenTree& image, const Launch& launch = {}) {
    expect_seen(image, "/data /workspace", launch);
  }
  void expect_cache(SeenTree cache) {
    cache.flags.insert(cache.flags.end(), {"--cache", "build:/cache:ro"});
    expect_seen(cache, "/cache");
  }

  void expect_listed_trees() {
    std::string listed;
    for (const Words& whose : {Words{}, Words{"--as", "team-a"}}) {
      for (const char* kind : {"image", "cache"}) {
        Words words{kind, "ls", "--json", "--socket", "sock"};
        words.insert(words.end(), whose.begin(), whose.end());
        listed += entomb(words).out;
      }
    }
    std::string old;
    for (json::value& tree : released_lines("v2/trees.jsonl")) {
      tree.at("bytes") = "(number)";  // The room that a tree takes depends on how it is stored.
      old += json_text(tree) + "\n";
    }
    expect_lines_hold(old, listed);
  }

  const std::vector<Document> results = Document::lines(released_file("v2/results.jsonl"));
  const std::string keyed_job = results.at(3)["/id"];
  const std::string teams_job = results.at(4)["/id"];
  const std::string teams_sandbox = results.at(5)["/id"];
};
INSTANTIATE_TEST_SUITE_P(As, SecondState, ::testing::Values(root_user, ordinary_user), user_name);

TEST_P(SecondState, OpensWhole) {
  for (int opening = 0; opening < 2; ++opening) {
    serve_it();
    expect_records_of("v2");
    expect_listed_trees();
    stop();
  }
}

// The index holds the small files, and the folder the large one, which two principals share.
TEST_P(SecondState, GivesItsFilesWithAndWithoutAServer) {
  const std::string large = outside("seq 1000").out;
  EXPECT_EQ(on_state({"adopt", keyed_job, "--to", "got"}).status, 0);
  EXPECT_EQ(read("got/small") + read("got/partner/heard") + read("got/large"), "cached\ncafé why\n" + large);
  EXPECT_EQ(on_state({"discard", keyed_job}).status, 0);

  serve_it();
  EXPECT_EQ(wait(keyed_job)["/artifacts/1/state"], "discarded");
  EXPECT_EQ(client(run_words("cat a", {"--as", "team-a", "--from-job", teams_job + ":a"})).out, large);
  EXPECT_EQ(client({"adopt", teams_sandbox, "--as", "team-a", "--to", "got"}).status, 0);
  EXPECT_EQ(read("got/note"), "noted\n");
}

TEST_P(SecondState, KeyedRequestsFindTheirOldJobs) {
  const Words request{"run", "--json", "--request", "v2/keyed_request.json"};
  EXPECT_EQ(Document(on_state(request).out)["/id"], keyed_job);
  serve_it();
  EXPECT_EQ(Document(client(request).out)["/id"], keyed_job);
  // The same key is another job for another principal.
  const Finished teams = client({"run", "--json", "--as", "team-a", "--key", "judge-7", "--cache", "build:/cache",
                                 "--collect", "a", "--", "sh", "-ec", "echo team-a >/cache/whose; seq 1000 >a"});
  EXPECT_EQ(Document(teams.out)["/id"], teams_job) << teams.err;
  const Finished reopened =
      client({"open", "--json", "--as", "team-a", "--key", "box-1", "--image", "pulled", "--mount", "/usr", "--user",
              "root", "--collect", "note", "--label", "kind=sandbox"});
  EXPECT_EQ(Document(reopened.out)["/id"], teams_sandbox) << reopened.err;
}

TEST_P(SecondState, ImagesAndCachesHaveTheirFiles) {
  for (const SeenTree& image : seen_images) expect_image(image);
  for (const SeenTree& cache : seen_caches) expect_cache(cache);
  for (const char* image : {"pulled", "saved"})
    EXPECT_EQ(on_image("echo $FROM; pwd", {"--image", image}).out, "the image\n/data\n") << image;
}

TEST_P(SecondState, ImagesAreFoundAsTheyWere) {
  const std::vector<Document> trees = Document::lines(released_file("v2/trees.jsonl"));
  expect_image({"pulled", {"--image", trees.at(1)["/digest"]}});
  expect_image({"saved", {"--image", trees.at(2)["/digest"]}});
  expect_image({"saved", {"--image", "saved", "--as", "team-a"}});
  EXPECT_THAT(on_image("true", {"--image", "own-box"}).err, HasSubstr("no image"));
  // With no network, the image cannot have been pulled again.
  const Launch offline{.prepare = [] { require(::unshare(CLONE_NEWNET) == 0, "unshare"); }};
  expect_image({"registry", {"--image", trees.at(0)["/source"]}}, offline);
}

TEST_P(SecondState, SavedImageOutlivesItsOriginalAndCanBeBuiltOn) {
  EXPECT_EQ(on_state({"image", "rm", "pulled"}).status, 0);
  const Finished saved =
      on_image("echo ' more' >>upper; rm added", {"--image", "saved", "--user", "root", "--save", "next"});
  EXPECT_EQ(saved.status, 0) << saved.err;
  expect_image({"saved", {"--image", "saved"}});
  EXPECT_EQ(on_state({"image", "rm", "saved"}).status, 0);
  EXPECT_EQ(on_image("cat upper added-too; test -e added -o -e deleted || echo gone", {"--image", "next"}).out,
            "upper more\nadded\ngone\n");
}

TEST_P(SecondState, CacheTakesChanges) {
  const Words cache{"--cache", "build:/cache"};
  EXPECT_EQ(on_image("cd /cache; echo more >>kept; rm second", cache).status, 0);
  EXPECT_EQ(on_image("cd /cache; cat kept deep/tool; ls", cache).out,
            "cached\nmore\ntool\ndeep\nkept\nlink\ntool-too\n");
  expect_cache({"team-a-cache", {"--as", "team-a"}});
}

// The policy knows only root's uid.
struct SecondPolicy : SecondReleaseTest {};
INSTANTIATE_TEST_SUITE_P(As, SecondPolicy, ::testing::Values(root_user), user_name);

TEST_P(SecondPolicy, VerbFindsItsOwnCache) {
  serve_it({"--policy", "v2/policy.toml"});
  const Finished tallied = client({"run", "--as", "team-a", "--verb", "tally", "--param", "word=second"});
  EXPECT_EQ(tallied.out, "first\n") << tallied.err;
}

}  // namespace entomb::test
