// Strategies as structs of ints, which are quicker to enumerate and easier to read than maps.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tuning/measure/trial.h"

namespace hone::kernels {

template <typename Choice>
struct Parameter {
  const char* name;
  int Choice::* field;
  std::span<const std::string_view> words = {};  // If there are any, the field is an index of them.
};

// A number that is zero is left out.
template <typename Choice>
v1::Strategy StrategyOf(const std::string& name, const Choice& choice, const auto& parameters) {
  v1::Strategy strategy = MakeStrategy(v1::STRATEGY_KIND_GPU, name);
  for (const Parameter<Choice>& parameter : parameters) {
    const int value = choice.*parameter.field;
    if (!parameter.words.empty()) {
      (*strategy.mutable_words())[parameter.name] = parameter.words[value];
    } else if (value != 0) {
      (*strategy.mutable_parameters())[parameter.name] = value;
    }
  }
  return strategy;
}

// A word that is absent is the first. One that is unknown, or a number beyond reason, becomes -1.
template <typename Choice>
Choice ChoiceOf(const v1::Strategy& strategy, const auto& parameters) {
  Choice choice;
  for (const Parameter<Choice>& parameter : parameters) {
    int64_t value = ParameterOf(strategy, parameter.name);
    if (const auto word = strategy.words().find(parameter.name); word != strategy.words().end()) {
      const auto found = std::ranges::find(parameter.words, word->second);
      value = found == parameter.words.end() ? -1 : found - parameter.words.begin();
    }
    const int64_t limit = parameter.words.empty() ? 1 << 16 : std::ssize(parameter.words);
    choice.*parameter.field = value >= 0 && value < limit ? static_cast<int>(value) : -1;
  }
  return choice;
}

// Each choice with each of the values in one field.
template <typename Choice>
std::vector<Choice> Vary(const std::vector<Choice>& choices, int Choice::* field,
                         std::initializer_list<int> values) {
  std::vector<Choice> varied;
  varied.reserve(choices.size() * values.size());
  for (const Choice& choice : choices) {
    for (const int value : values) varied.emplace_back(choice).*field = value;
  }
  return varied;
}

inline bool IsOneOf(int value, std::initializer_list<int> values) {
  return std::ranges::count(values, value) > 0;
}

}  // namespace hone::kernels
