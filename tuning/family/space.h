#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "hone/v1/verdict.pb.h"

namespace hone {

struct Guess {
  v1::Strategy strategy;
  double cost = 0;  // A model's estimate of its time, in any unit that the space shares; 0 if none.
};

// Every combination of some parameters' values.
struct Grid {
  v1::Strategy base;  // The kind, the name, and any fixed parameters.
  std::map<std::string, std::vector<int64_t>> values;
  std::map<std::string, std::vector<std::string>> words = {};
};

// What settles a tie between strategies; less is better.
struct Drawbacks {
  bool nondeterministic = false;
  int64_t workspace_bytes = 0;

  auto operator<=>(const Drawbacks&) const = default;
};

// Whether a space has only the strategies that a family's cost model thinks likely to win.
enum class Breadth { kLikely, kWhole };

// The eligible strategies of one problem, as a table with a column for each parameter. The first is
// the default, and better guesses come earlier. Not thread-safe.
class Space {
 public:
  // None for a strategy that is ineligible.
  using Appraise = std::function<std::optional<Drawbacks>(const v1::Strategy&)>;

  static constexpr int64_t kAbsent = INT64_MIN;  // In a column: the strategy has no such parameter.
  static constexpr size_t kMaxListed = 1 << 16;  // Of one grid.
  static constexpr size_t kSampled = 1 << 13;

  // By default everything is eligible. Once it is full(), a family need add no more.
  explicit Space(
      Appraise appraise = [](const v1::Strategy&) { return Drawbacks(); }, size_t wanted = SIZE_MAX,
      Breadth breadth = Breadth::kLikely, v1::Ceilings ceilings = {})
      : appraise_(std::move(appraise)),
        wanted_(wanted),
        breadth_(breadth),
        ceilings_(std::move(ceilings)) {}

  // Strategies that are ineligible, or are here already, are left out.
  void Add(const Guess& guess);
  void Add(const std::vector<Guess>& guesses);

  // Lists a grid, or if it is too large a random sample, which Admit and AddNeighbours can extend.
  void Add(const Grid& grid);

  // Says that some of the strategies here are a sample of this grid, which lets it be extended.
  void MarkSampled(Grid grid) { sampled_.push_back(std::move(grid)); }

  // Adds a space behind this one and its reserves, to be searched only if all of them fail. The
  // result is valid until the next call.
  Space& AddReserve() { return reserves_.emplace_back(appraise_, wanted_, breadth_, ceilings_); }

  // The first reserve, with the others behind it. None if there is none.
  std::optional<Space> Reserve() const;

  // Swaps a strategy with the first.
  void MakeDefault(size_t index);

  std::optional<size_t> Find(const v1::Strategy& strategy) const;

  // The strategy's index, after adding it if it lies on a sampled grid.
  std::optional<size_t> Admit(const v1::Strategy& strategy);

  // Adds what differs from a strategy of a sampled grid in one parameter.
  void AddNeighbours(size_t index);

  size_t size() const { return costs_.size(); }
  bool full() const { return size() >= wanted_; }
  bool modelled() const;  // A family has guessed the costs.
  Breadth breadth() const { return breadth_; }
  const v1::Ceilings& ceilings() const { return ceilings_; }  // For a cost model; empty if unknown.
  bool sampled() const { return !sampled_.empty(); }
  v1::Strategy operator[](size_t index) const;
  Drawbacks DrawbacksOf(const v1::Strategy& strategy) const {
    return appraise_(strategy).value_or(Drawbacks());
  }

  const std::map<std::string, std::vector<int64_t>>& columns() const { return columns_; }
  const std::vector<int64_t>& names() const { return name_column_; }  // Equal for equal names.
  const std::vector<double>& costs() const { return costs_; }

 private:
  const Grid* GridOf(const v1::Strategy& strategy) const;

  Appraise appraise_;
  size_t wanted_;
  Breadth breadth_;
  v1::Ceilings ceilings_;
  std::vector<Space> reserves_;
  std::vector<Grid> sampled_;
  std::vector<std::pair<v1::StrategyKind, std::string>> names_;
  std::vector<int64_t> name_column_;
  std::map<std::string, std::vector<int64_t>> columns_;
  // A parameter's words, which its column gives by position. That column's name has a quote before
  // it.
  std::map<std::string, std::vector<std::string>> words_;
  std::vector<double> costs_;
  absl::flat_hash_map<uint64_t, size_t> indices_;  // By the hash of the strategy's text.
};

}  // namespace hone
