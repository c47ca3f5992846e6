#include "tuning/family/space.h"

#include <algorithm>
#include <random>
#include <ranges>

#include "tuning/measure/trial.h"
#include "tuning/problem/text.h"

namespace hone {
namespace {

uint64_t Fingerprint(const v1::Strategy& strategy) {
  return std::hash<std::string>()(StrategyText(strategy));
}

constexpr char kWordMark = '"';

// Calls visit(the strategy's value, the grid's values) for each parameter of the grid.
template <typename Visit>
void ForEachAxis(const Grid& grid, v1::Strategy& strategy, const Visit& visit) {
  for (const auto& [name, values] : grid.values)
    visit((*strategy.mutable_parameters())[name], values);
  for (const auto& [name, words] : grid.words) visit((*strategy.mutable_words())[name], words);
}

// `choose(n)` picks one of each parameter's n values in turn.
template <typename Choose>
v1::Strategy PointOf(const Grid& grid, const Choose& choose) {
  v1::Strategy strategy = grid.base;
  ForEachAxis(grid, strategy,
              [&](auto& value, const auto& values) { value = values[choose(values.size())]; });
  return strategy;
}

}  // namespace

void Space::Add(const Guess& guess) {
  const v1::Strategy& strategy = guess.strategy;
  if (full() || !appraise_(strategy) || !indices_.try_emplace(Fingerprint(strategy), size()).second)
    return;

  const std::pair name(strategy.kind(), strategy.name());
  name_column_.push_back(std::ranges::find(names_, name) - names_.begin());
  if (name_column_.back() == std::ssize(names_)) names_.push_back(name);
  const auto append = [&](const std::string& parameter, int64_t value) {
    std::vector<int64_t>& column = columns_[parameter];
    column.resize(size(), kAbsent);
    column.push_back(value);
  };
  for (const auto& [parameter, value] : strategy.parameters()) append(parameter, value);
  for (const auto& [parameter, word] : strategy.words()) {
    std::vector<std::string>& known = words_[parameter];
    const std::ptrdiff_t position = std::ranges::find(known, word) - known.begin();
    if (position == std::ssize(known)) known.push_back(word);
    append(kWordMark + parameter, position);
  }
  costs_.push_back(guess.cost);
  for (std::vector<int64_t>& column : std::views::values(columns_)) column.resize(size(), kAbsent);
}

void Space::Add(const std::vector<Guess>& guesses) {
  for (const Guess& guess : guesses) Add(guess);
}

void Space::Add(const Grid& grid) {
  double points = 1;
  v1::Strategy unused;
  ForEachAxis(grid, unused,
              [&](auto&, const auto& values) { points *= static_cast<double>(values.size()); });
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
  for (size_t draws = 0; size() < wanted && !full() && draws < 32 * kSampled; ++draws) {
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
  Guess neighbour{(*this)[index]};
  const Grid* grid = GridOf(neighbour.strategy);
  if (grid == nullptr) return;
  constexpr std::ptrdiff_t kReach = 16;
  ForEachAxis(*grid, neighbour.strategy, [&](auto& value, const auto& values) {
    const std::ptrdiff_t at = std::ranges::find(values, value) - values.begin();
    for (auto i = std::max<std::ptrdiff_t>(at - kReach, 0);
         i < std::min(at + kReach + 1, std::ssize(values)); ++i) {
      value = values[i];
      Add(neighbour);
    }
    value = values[at];
  });
}

bool Space::modelled() const {
  return std::ranges::any_of(costs_, [](double cost) { return cost > 0; });
}

v1::Strategy Space::operator[](size_t index) const {
  const auto& [kind, name] = names_.at(name_column_.at(index));
  v1::Strategy strategy = MakeStrategy(kind, name);
  for (const auto& [parameter, column] : columns_) {
    if (column[index] == kAbsent) continue;
    if (parameter[0] == kWordMark && words_.contains(parameter.substr(1))) {
      (*strategy.mutable_words())[parameter.substr(1)] =
          words_.at(parameter.substr(1))[column[index]];
    } else {
      (*strategy.mutable_parameters())[parameter] = column[index];
    }
  }
  return strategy;
}

const Grid* Space::GridOf(const v1::Strategy& strategy) const {
  const auto found = std::ranges::find_if(sampled_, [&](const Grid& grid) {
    v1::Strategy point = strategy;
    v1::Strategy outline = grid.base;
    bool inside = true;
    ForEachAxis(grid, point, [&](auto& value, const auto& values) {
      inside = inside && std::ranges::count(values, value) > 0;
      value = {};
    });
    ForEachAxis(grid, outline, [](auto& value, const auto&) { value = {}; });
    return inside && StrategyText(point) == StrategyText(outline) &&
           point.parameters_size() == strategy.parameters_size();
  });
  return found == sampled_.end() ? nullptr : &*found;
}

}  // namespace hone
