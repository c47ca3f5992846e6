#include "kernels/families/conv/family.h"

#include "embedded/conv.h"
#include "kernels/common/builtin_family.h"
#include "kernels/families/conv/describe.h"
#include "kernels/families/conv/reference.h"
#include "kernels/families/conv/strategies.h"
#include "kernels/families/precision/family.h"

namespace hone::kernels::conv {

void Register(Registry& registry) {
  registry.Add(precision::WithPrecisions(
      NewBuiltinFamily<Convolution>({.operation = "conv",
                                     .checksum = embedded::kChecksum,
                                     .gpu_checksum = embedded::kGpuChecksum,
                                     .sources = embedded::Sources(),
                                     .host_functions = {{kBlockedFunction, RunBlocked},
                                                        {kPlainFunction, RunPlain},
                                                        {kReferenceFunction, RunReference}},
                                     .libraries = {"cudnn"}},
                                    {Describe, ConvolutionOf, CpuGuesses, AddCpuStep, GpuGuesses,
                                     AddGpuSteps, ReferenceFor, ScalingOf})));
}

}  // namespace hone::kernels::conv
