// Collections whose scores in f32 do not tell which vectors are the nearest.
#pragma once

#include <array>

#include "tests/support/random_inputs.h"

namespace hone::test {

struct Collection {
  std::string name;
  int64_t dim;
  Elements queries, vectors;
  v1::DType dtype = v1::DTYPE_F32;

  // `operation` is "distances" or "knn k=3", with any further attributes.
  v1::Problem ProblemOf(const std::string& operation) const;
};

std::vector<Collection> HardCollections();

inline constexpr std::array kHardMetrics = {
    "dot",       "cosine",          "angular",        "pearson",  "euclidean", "manhattan",
    "chebyshev", "minkowski p=0.5", "minkowski p=20", "canberra", "hamming",   "jaccard",
    "dice"};

// Every strategy must find the reference's neighbours in each of them.
void CheckHardSearches(Rig& rig, const std::string& metric);

// Every strategy must give the right matrix of distances for values near 1e19 and 1e-25.
void CheckExtremeDistances(Rig& rig);

// Every strategy must rank infinite vectors by their distances, and those with a NaN last.
void CheckNonFiniteNeighbours(Rig& rig);

}  // namespace hone::test
