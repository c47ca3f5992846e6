// The operation `matmuls`: two or three products of one matrix, such as attention's q, k and v.
// With the attribute `gate` there are two, and one output: a curve of the first times the second.
#pragma once

#include "kernels/common/guesses.h"
#include "kernels/product/job.h"
#include "tuning/family/family.h"

namespace hone::kernels::matmul {

struct Siblings {
  v1::Problem problem;
  std::vector<product::Job> jobs;  // Run in turn, they give the outputs.
  std::optional<Op> gate;
};

// The inputs are A, each B, and then a bias for each or for none.
StatusOr<Description> DescribeSiblings(const v1::Problem& request);
Siblings SiblingsOf(const v1::Problem& problem);
Reference SiblingsReference(const Siblings& siblings, v1::DeviceKind kind);

// The strategy "apart" runs each job by its best guess, and "hopper" all in one launch.
Guesses SiblingsOnCpu(const Siblings& siblings, const v1::Environment& cpu,
                      const Restriction& only);
Guesses SiblingsOnGpu(const Siblings& siblings, const Hardware& gpu, const Restriction& only);
Status AddSiblings(v1::Plan& plan, const Siblings& siblings, const v1::Environment& device,
                   const v1::Strategy& strategy);

}  // namespace hone::kernels::matmul
