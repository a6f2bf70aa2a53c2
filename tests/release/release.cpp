#include "tests/release/release.hpp"

#include <boost/algorithm/string/replace.hpp>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb::test {
namespace {

bool stands_for(const json::value& old, const json::value& now) {
  return old == "(any)" || (old == "(number)" && now.is_number()) || (old == "(text)" && now.is_string());
}

void expect_items_hold(const json::array& old, const json::array& now, const std::string& place) {
  const bool may_go_on = !old.empty() && old.back() == "(more)";
  const size_t count = may_go_on ? old.size() - 1 : old.size();
  ASSERT_TRUE(may_go_on ? now.size() >= count : now.size() == count)
      << place << " had " << count << " items, and is now " << json_text(now);
  for (size_t i = 0; i < count; ++i) expect_all_of(old[i], now[i], formatted("{}/{}", place, i));
}

}  // namespace

std::string released_path(const std::string& name) { return ENTOMB_SOURCE_DIR "/tests/release/" + name; }

std::string released_file(const std::string& name) { return read_file(released_path(name)).value(); }

std::vector<json::value> released_lines(const std::string& name) {
  std::vector<json::value> lines;
  for (const std::string& line : split(released_file(name), '\n')) lines.push_back(parse_json(line).value());
  return lines;
}

void expect_all_of(const json::value& old, const json::value& now, const std::string& place) {
  if (old.is_object() && now.is_object()) {
    for (const auto& [name, member] : old.get_object()) {
      ASSERT_TRUE(now.get_object().contains(name)) << place << " lacks " << name << ": " << json_text(now);
      expect_all_of(member, now.at(name), place + "/" + std::string(name));
    }
  } else if (old.is_array() && now.is_array()) {
    expect_items_hold(old.get_array(), now.get_array(), place);
  } else if (!stands_for(old, now)) {
    EXPECT_EQ(json_text(now), json_text(old)) << place;
  }
}

void expect_lines_hold(const std::string& old, const std::string& now) {
  const Words old_lines = split(old, '\n');
  const Words lines = split(now, '\n');
  ASSERT_THAT(lines, SizeIs(old_lines.size())) << now;
  for (size_t i = 0; i < lines.size(); ++i) {
    expect_all_of(parse_json(old_lines[i]).value(), parse_json(lines[i]).value(), "line " + std::to_string(i + 1));
  }
}

void expect_same_answers(const std::string& file, const std::function<json::array(const json::value&)>& take_step) {
  std::map<std::string, std::string> ids;
  size_t number = 0;
  for (std::string line : split(released_file(file), '\n')) {
    for (const auto& [name, id] : ids) boost::replace_all(line, "$" + name, id);
    const json::value step = parse_json(line).value();
    const json::array answers = take_step(step);
    expect_all_of(step.at("answers"), answers, formatted("{}:{}", file, ++number));
    // A later step could wait for ever on a job that this one was to start or to end.
    if (::testing::Test::HasFailure()) return;
    if (const json::value* name = step.as_object().if_contains("name")) {
      const Document last(json_text(answers.back()));
      ids[std::string(name->as_string())] = last[last["/jsonrpc"] == "2.0" ? "/result/id" : "/id"];
    }
  }
}

void ReleasedStateTest::serve_it(Words flags) {
  flags.insert(flags.end(), {"--retention", "3650d"});
  serve(std::move(flags));
}

void ReleasedStateTest::expect_records_of(const std::string& release) {
  expect_lines_hold(released_file(release + "/jobs.json"), client({"ps", "--all", "--json"}).out);
  expect_lines_hold(released_file(release + "/audit.jsonl"), client({"audit", "--json"}).out);
  for (const std::string& line : split(released_file(release + "/results.jsonl"), '\n')) {
    const Document result(line);
    Words show{"show", result["/id"]};
    if (result["/principal"] != "null") show.insert(show.end(), {"--as", result["/principal"]});
    expect_lines_hold(line, client(show).out);
  }
  expect_lines_hold(released_file(release + "/manifests.jsonl"),
                    entomb({"artifacts", "--json", "--state", "state"}).out);
}

// Root wrote the archive. When an ordinary user unpacks it every file is that user's, as in a store of their own.
void SecondReleaseTest::SetUp() {
  ReleasedStateTest::SetUp();
  namespace fs = std::filesystem;
  for (const fs::directory_entry& entry : fs::directory_iterator(released_path("v2"))) {
    if (entry.is_regular_file()) write("v2/" + entry.path().filename().string(), read_file(entry.path()).value());
  }
  const Finished unpacked = outside("tar -xpf v2/state.tar.gz");
  ASSERT_EQ(unpacked.status, 0) << unpacked.err;
}

}  // namespace entomb::test
