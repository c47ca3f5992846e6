// The decisions behind routing that need no daemon.
#include "client/routing/keys.h"
#include "client/routing/let_go.h"
#include "server/route/payback.h"
#include "server/schedule/allowance.h"
#include "tests/support/check.h"
#include "tests/support/routed_softmax.h"
#include "tuning/live/contest.h"

namespace hone::test {
namespace {

std::string BucketKey(const RoutedSoftmax& call) {
  return std::string(routing::Key(call, v1::LEVEL_BALANCED).bytes());
}

std::string ShapeKey(const RoutedSoftmax& call) { return std::string(routing::Key(call).bytes()); }

TEST_CASE("Calls share a bucket if their sizes anchor alike and their rows lie alike") {
  const RoutedSoftmax call(40, 64);
  CHECK(BucketKey(call) == BucketKey(RoutedSoftmax(64, 48)));
  CHECK(ShapeKey(call) != ShapeKey(RoutedSoftmax(64, 48)));
  CHECK(BucketKey(call) != BucketKey(RoutedSoftmax(65, 64)));
  CHECK(BucketKey(call) != BucketKey(RoutedSoftmax(40, 63)));
  RoutedSoftmax transposed(40, 64);
  transposed.parts[0].slots[0].strides = {1, 40};
  CHECK(BucketKey(call) != BucketKey(transposed));
}

TEST_CASE("The stride of a dimension of size 1 is no part of a routed call") {
  const RoutedSoftmax row(1, 64);
  RoutedSoftmax last_of_many(1, 64);
  last_of_many.parts[0].slots[0].strides[0] = 777;
  CHECK(BucketKey(row) == BucketKey(last_of_many));
  CHECK(ShapeKey(row) == ShapeKey(last_of_many));
  CHECK(Value(routing::ProblemsOf(last_of_many))[0].inputs(0).strides(0) == 64);
}

TEST_CASE("An operator that is never won is let go until a new call turns up") {
  routing::LetGo let_go;
  const auto seen_of = [&](int calls, routing::Outcome outcome) {
    int seen = 0;
    for (int i = 0; i < calls; ++i) {
      if (let_go.Next() == 0) continue;
      ++seen;
      let_go.Note(outcome);
    }
    return seen;
  };
  CHECK(seen_of(1000, routing::Outcome::kLeftToRival) == 1000);
  CHECK(seen_of(10'000, routing::Outcome::kLeftToRival) < 400);
  CHECK(seen_of(1000, routing::Outcome::kOpen) > 960);
  CHECK(seen_of(1, routing::Outcome::kTakenByHone) == 1);
  CHECK(seen_of(10'000, routing::Outcome::kLeftToRival) == 10'000);
}

TEST_CASE("Tuning pays most where most time lies above the limit and not at all near it") {
  CHECK(server::PaybackModel{110, 100, 1e4}.payback() == 0);
  CHECK(server::PaybackModel{400, 100, 100}.payback() >
        server::PaybackModel{200, 100, 100}.payback());
  CHECK(server::PaybackModel{200, 100, 1000}.payback() >
        server::PaybackModel{400, 100, 100}.payback());
  // A long call's tune is long too, although it tries fewer candidates.
  const server::PaybackModel brief{200, 100, 1000};
  const server::PaybackModel lengthy{20'000, 10'000, 10};
  CHECK(brief.payback() > lengthy.payback());
  CHECK((!brief.candidates() && lengthy.candidates() == 8));
}

TEST_CASE("An allowance is much at first and then only a share and what is gained") {
  Clock::time_point now;
  server::Allowance allowance({.share = 0.02, .most = Seconds(2)}, now);
  allowance.Spend(Seconds(1.9), now);
  CHECK(allowance.MayBegin(now));
  allowance.Spend(Seconds(0.6), now);
  CHECK((!allowance.MayBegin(now) && allowance.MayGoOn(now)));
  CHECK(!allowance.MayBegin(now += std::chrono::seconds(24)));
  CHECK(allowance.MayBegin(now += std::chrono::seconds(2)));
  allowance.Earn(Seconds(100), now);
  allowance.Spend(Seconds(3.1), now);
  CHECK(!allowance.MayGoOn(now));
}

TEST_CASE("A contest goes to Hone if it wins or ties") {
  v1::Verdict verdict;
  verdict.set_default_time_us(100);
  verdict.add_ranking()->mutable_strategy()->set_name(kRivalName);
  CHECK(DecisionOf(verdict).standing() == v1::STANDING_RIVAL);
  v1::Ranked& ours = *verdict.add_ranking();
  ours.mutable_strategy()->set_name(kHoneName);
  ours.set_time_us(100.5);
  CHECK(DecisionOf(verdict).standing() == v1::STANDING_RIVAL);
  ours.set_tied(true);
  CHECK(DecisionOf(verdict).standing() == v1::STANDING_HONE);
  verdict.mutable_pin();
  CHECK(DecisionOf(verdict).standing() == v1::STANDING_RIVAL);
  verdict.clear_pin();
  ours.set_time_us(105);  // Noise has only hidden that it is slower.
  CHECK(DecisionOf(verdict).standing() == v1::STANDING_RIVAL);
}

}  // namespace
}  // namespace hone::test
