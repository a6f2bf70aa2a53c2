// A key finds its job by the digest of the request, so the digest of a released request may never move.

#include "core/job/request_json.hpp"
#include "tests/release/release.hpp"

namespace entomb::test {

TEST(ReleasedRequest, EveryFieldIsReadAndNoDigestMoves) {
  Request whole;
  ASSERT_TRUE(parse_request(released_file("v1/whole_request.json"), whole));
  EXPECT_TRUE(validate(whole));
  EXPECT_EQ(request_digest(whole, "secret"), "sha256:82ba51e6ef4e5a3828d94a6b5e36ca668dc95835f3b7e14977ad72a5af160d40");
  EXPECT_EQ(request_digest({.argv = {"true"}}, "secret"),
            "sha256:23b3c918273d1548779da3a49374aef3467bb576cba4948dd3995a051529ef72");
}

// Some fields exclude each other, so it takes several requests to give them all.
TEST(ReleasedRequest, NorDoesOneWithTheSecondReleasesFields) {
  const std::vector<json::value> lines = released_lines("v2/requests.jsonl");
  ASSERT_THAT(lines, SizeIs(7));
  for (const json::value& line : lines) {
    SCOPED_TRACE(json_text(line));
    Request request;
    ASSERT_TRUE(parse_request(json_text(line.at("request")), request));
    EXPECT_TRUE(validate(request));
    EXPECT_EQ(request_digest(request, "secret"), std::string(line.at("digest").as_string()));
  }
}

}  // namespace entomb::test
