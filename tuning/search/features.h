// What makes two strategies alike, before anything has been measured. It looks only at values,
// never at what a parameter is called.
#pragma once

#include <vector>

#include "tuning/family/space.h"

namespace hone {

// One way in which strategies differ.
struct Feature {
  std::vector<float> values;  // For each strategy, from 0 to 1.
  bool categorical;           // Only equality matters.
  double weight;              // The expected importance of a difference of 1.
};

std::vector<Feature> FeaturesOf(const Space& space);

// For each strategy, how many more of its sizes are powers of two than is usual in the space.
// Hardware favours them.
std::vector<float> Roundness(const Space& space);

}  // namespace hone
