#include "tuning/space.h"

#include <algorithm>
#include <random>
#include <ranges>

#include "tuning/text.h"
#include "tuning/trial.h"

namespace hone {
namespace {

uint64_t Fingerprint(const v1::Strategy& strategy) {
  return std::hash<std::string>()(StrategyText(strategy));
}

// `choose(n)` picks one of each parameter's n values in turn.
template <typename Choose>
v1::Strategy PointOf(const Grid& grid, const Choose& choose) {
  v1::Strategy strategy = grid.base;
  for (const auto& [name, values] : grid.values)
    (*strategy.mutable_parameters())[name] = values[choose(values.size())];
  return strategy;
}

}  // namespace

void Space::Add(const Guess& guess) {
  const v1::Strategy& strategy = guess.strategy;
  if (!appraise_(strategy) || !indices_.try_emplace(Fingerprint(strategy), size()).second) return;

  const std::pair name(strategy.kind(), strategy.name());
  name_column_.push_back(std::ranges::find(names_, name) - names_.begin());
  if (name_column_.back() == std::ssize(names_)) names_.push_back(name);
  for (const auto& [parameter, value] : strategy.parameters()) {
    std::vector<int64_t>& column = columns_[parameter];
    column.resize(size(), kAbsent);
    column.push_back(value);
  }
  costs_.push_back(guess.cost);
  for (std::vector<int64_t>& column : std::views::values(columns_)) column.resize(size(), kAbsent);
}

void Space::Add(const std::vector<Guess>& guesses) {
  for (const Guess& guess : guesses) Add(guess);
}

void Space::Add(const Grid& grid) {
  double points = 1;
  for (const auto& values : std::views::values(grid.values))
    points *= static_cast<double>(values.size());
  if (points <= kMaxListed) {
    for (size_t i = 0; i < static_cast<size_t>(points); ++i) {
      size_t rest = i;
      Add(Guess{
          PointOf(grid, [&](size_t count) { return std::exchange(rest, rest / count) % count; })});
    }
    return;
  }

  sampled_.push_back(grid);
  std::mt19937_64 random(size());  // The same sample each time, so that a tune can be resumed.
  const size_t wanted = size() + kSampled;
  for (size_t draws = 0; size() < wanted && draws < 32 * kSampled; ++draws) {
    Add(Guess{PointOf(grid, [&](size_t count) { return random() % count; })});
  }
}

std::optional<Space> Space::Reserve() const {
  if (reserves_.empty()) return std::nullopt;
  Space next = reserves_.front();
  next.reserves_.assign(reserves_.begin() + 1, reserves_.end());
  return next;
}

void Space::MakeDefault(size_t index) {
  std::swap(indices_.at(Fingerprint((*this)[0])), indices_.at(Fingerprint((*this)[index])));
  std::swap(name_column_[0], name_column_[index]);
  std::swap(costs_[0], costs_[index]);
  for (std::vector<int64_t>& column : std::views::values(columns_))
    std::swap(column[0], column[index]);
}

std::optional<size_t> Space::Find(const v1::Strategy& strategy) const {
  const auto found = indices_.find(Fingerprint(strategy));
  return found == indices_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<size_t> Space::Admit(const v1::Strategy& strategy) {
  if (GridOf(strategy) != nullptr) Add(Guess{strategy});
  return Find(strategy);
}

void Space::AddNeighbours(size_t index) {
  const v1::Strategy centre = (*this)[index];
  const Grid* grid = GridOf(centre);
  if (grid == nullptr) return;
  constexpr std::ptrdiff_t kReach = 16;
  for (const auto& [name, values] : grid->values) {
    const std::ptrdiff_t at = std::ranges::find(values, ParameterOf(centre, name)) - values.begin();
    Guess neighbour{centre};
    for (auto i = std::max<std::ptrdiff_t>(at - kReach, 0);
         i < std::min(at + kReach + 1, std::ssize(values)); ++i) {
      (*neighbour.strategy.mutable_parameters())[name] = values[i];
      Add(neighbour);
    }
  }
}

v1::Strategy Space::operator[](size_t index) const {
  const auto& [kind, name] = names_.at(name_column_.at(index));
  v1::Strategy strategy = MakeStrategy(kind, name);
  for (const auto& [parameter, column] : columns_) {
    if (column[index] != kAbsent) (*strategy.mutable_parameters())[parameter] = column[index];
  }
  return strategy;
}

const Grid* Space::GridOf(const v1::Strategy& strategy) const {
  const auto found = std::ranges::find_if(sampled_, [&](const Grid& grid) {
    v1::Strategy point = grid.base;
    for (const auto& [name, values] : grid.values) {
      const int64_t value = (*point.mutable_parameters())[name] = ParameterOf(strategy, name);
      if (std::ranges::find(values, value) == values.end()) return false;
    }
    return StrategyText(point) == StrategyText(strategy);
  });
  return found == sampled_.end() ? nullptr : &*found;
}

}  // namespace hone
