// Collections whose scores in f32 do not tell which vectors are the nearest.
#pragma once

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

// Every strategy must find the reference's neighbours in each of them.
void CheckHardSearches(Rig& rig, const std::string& metric);

}  // namespace hone::test
