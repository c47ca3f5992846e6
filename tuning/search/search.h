#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <random>
#include <span>

#include "hone/v1/messages.pb.h"
#include "tuning/family/space.h"
#include "tuning/search/surrogate.h"

namespace hone {

// Chooses which strategies of a space to try, each once. Not thread-safe.
//
// It opens with the default, the hints and the cost model's best guesses, or where there is no
// model a few strategies far apart. A guided search then models each strategy's speed as a
// correction to the guess, and takes those whose speed could plausibly be highest.
class Search {
 public:
  // Hints are strategies that won elsewhere, best first. Those that are not in the space are
  // ignored.
  Search(Space space, v1::Search method, std::span<const v1::Strategy> hints, uint64_t seed);

  // At most `count` strategies. All of them must be observed before the next call.
  //
  // Where there is a cost model, a strategy that would have to be waited for is passed over for one
  // that is `ready`, unless it is expected to be clearly the fastest so far. If all are passed
  // over, only a `patient` search goes on.
  using Ready = std::function<bool(const v1::Strategy&)>;
  std::vector<v1::Strategy> Propose(size_t count, const Ready& ready = {}, bool patient = true);

  // What would be proposed after those, as far as is known now.
  std::vector<v1::Strategy> Likely(size_t count) const;

  // Also takes strategies that it has not proposed. False if the strategy is not in the space.
  bool Observe(const v1::Trial& trial);

  size_t opening() const { return opening_.size(); }  // How much of the opening is still to come.
  bool modelled() const { return modelled_; }
  bool guided() const { return method_ == v1::SEARCH_GUIDED; }
  size_t untried() const { return space_.size() - tried_count_; }
  const Space& space() const { return space_; }

 private:
  void Take(size_t point);
  std::optional<size_t> Next(const Ready& ready);
  std::optional<size_t> WorthTheWait(std::vector<float> promise, const Ready& ready) const;
  size_t FarPoint();
  void Learn();
  std::vector<double> Surprises(std::span<const size_t> points);
  std::vector<float> Promise(float optimism) const;

  Space space_;
  v1::Search method_;
  std::mt19937_64 random_;
  bool modelled_;  // The family has guessed the costs.
  std::deque<size_t> opening_;
  std::vector<size_t> order_;  // For a search that is not guided; taken from the back.

  std::vector<char> tried_;
  size_t tried_count_ = 0;
  std::vector<std::pair<size_t, double>> observed_;  // Point and score; infinity if it failed.

  std::unique_ptr<Surrogate> surrogate_;
  size_t fit_at_ = 0;           // The number of observations at which it is next fitted.
  std::vector<float> guessed_;  // Each point's guessed speed, as a share of the best.
  std::vector<float> roundness_;
  std::vector<float> means_;  // Each point's expected speed, in units of `spread_`.
  double spread_ = 1;
};

}  // namespace hone
