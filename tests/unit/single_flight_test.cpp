#include "ring/supervisor/helpers/single_flight.hpp"

#include <gmock/gmock.h>

namespace entomb {
namespace {

class SingleFlights : public ::testing::Test {
 protected:
  using Flights = SingleFlight<std::string, std::string>;

  // The waiter notes all that it hears under its name, and then calls `then`.
  void join(const std::string& key, const std::string& name, const std::function<void()>& then = [] {}) {
    const auto hear = [=, this](const std::string& text) {
      then();
      heard_.push_back(name + " " + text);
    };
    tickets_[name] = flights_.join(key, {hear, hear}, [&](Flights::Flight& flight) {
      started_.push_back(&flight);
      return Ticket([this] { ++ended_; });
    });
  }

  std::vector<Flights::Flight*> started_;
  int ended_ = 0;
  std::vector<std::string> heard_;
  std::map<std::string, Ticket> tickets_;  // These outlive the flights.
  Flights flights_;
};

TEST_F(SingleFlights, ShareTheWorkOfOneKeyOnly) {
  join("x", "a");
  join("y", "b");
  join("x", "c");
  ASSERT_EQ(started_.size(), 2U);
  started_[0]->finish("done");
  EXPECT_THAT(heard_, testing::ElementsAre("a done", "c done"));
  EXPECT_FALSE(flights_.is_under_way("x"));
  EXPECT_TRUE(flights_.is_under_way("y"));
}

TEST_F(SingleFlights, GoOnWithoutTheFirstWaiterAndEndWithTheLast) {
  join("x", "a");
  join("x", "b");
  tickets_.erase("a");
  started_[0]->tell("news");
  EXPECT_THAT(heard_, testing::ElementsAre("b news"));
  EXPECT_EQ(started_[0]->waiters(), 1U);
  EXPECT_EQ(ended_, 0);
  tickets_.erase("b");
  EXPECT_EQ(ended_, 1);
  join("x", "c");
  EXPECT_EQ(started_.size(), 2U);
}

TEST_F(SingleFlights, LetACallbackWithdrawAnyWaiter) {
  for (const auto report : {&Flights::Flight::tell, &Flights::Flight::finish}) {
    heard_.clear();
    ended_ = 0;
    join("x", "a", [&] { tickets_.erase("b"); });
    join("x", "b");
    join("x", "c", [&] { tickets_.clear(); });
    join("x", "d");
    std::invoke(report, started_.back(), "it");
    EXPECT_THAT(heard_, testing::ElementsAre("a it", "c it"));
    EXPECT_EQ(ended_, 1);
  }
}

TEST_F(SingleFlights, GiveALateWaiterTheOutcomeButNoEarlierNews) {
  join("x", "a", [&] {
    if (!tickets_.contains("b")) join("x", "b");
  });
  started_[0]->tell("early");
  started_[0]->tell("late");
  started_[0]->finish("done");
  EXPECT_THAT(heard_, testing::ElementsAre("a early", "a late", "b late", "a done", "b done"));
}

TEST_F(SingleFlights, StartAgainForOneWhoJoinsAsTheOutcomeIsGiven) {
  join("x", "a", [&] { join("x", "b"); });
  started_[0]->finish("first");
  ASSERT_EQ(started_.size(), 2U);
  tickets_.erase("a");
  started_[1]->finish("second");
  EXPECT_THAT(heard_, testing::ElementsAre("a first", "b second"));
}

TEST_F(SingleFlights, MayFinishAtOnce) {
  const Ticket ticket =
      flights_.join("x", {[&](const std::string& text) { heard_.push_back(text); }}, [](Flights::Flight& flight) {
        flight.tell("unheard");
        flight.finish("done");
        return Ticket();
      });
  EXPECT_THAT(heard_, testing::ElementsAre("done"));
  EXPECT_FALSE(flights_.is_under_way("x"));
}

}  // namespace
}  // namespace entomb
