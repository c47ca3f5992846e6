// A device as the cost models see it. The GPU's models count microseconds from a cold L2, and are
// only good for choosing what to try. Their constants are an H100's. This scales them by how a
// card's measured ceilings compare with that one's.
#pragma once

#include <map>
#include <source_location>

#include "hone/v1/verdict.pb.h"

namespace hone::kernels {

// A constant of a cost model that bench/fit_costs.cc fits to timings.
struct Fitted {
  constexpr explicit Fitted(double value,
                            std::source_location where = std::source_location::current())
      : value(value), where(where) {}

  double value;
  std::source_location where;
};

class Hardware {
 public:
  // Values to try in place of the constants' own. A constant is added as a model first reads it.
  using Refit = std::map<const Fitted*, double>;

  // What has not been measured is taken to be an H100's. `environment` and any `refit` must outlive
  // this.
  explicit Hardware(const v1::Environment& environment,
                    const v1::Ceilings& ceilings = v1::Ceilings::default_instance(),
                    Refit* refit = nullptr);

  const v1::Environment& environment() const { return environment_; }
  int processors() const { return environment_.processors(); }

  // With the first trip to memory, and the last.
  double LaunchUs() const { return 5 * launch_; }
  // For a step before the main one, apart from its traffic.
  double ExtraStepUs() const { return 2 * launch_; }
  double MemoryUs(double bytes) const { return bytes / 3.08e6 * memory_; }
  // Of one SM. Its instructions are counted by threads.
  double CyclesUs(double cycles) const { return cycles / 1700 * clock_; }
  double InstructionsUs(double instructions) const { return CyclesUs(instructions / 128); }

  // How much longer than on an H100 a cycle is, and how many more of those wgmma takes.
  double clock() const { return clock_; }
  double wgmma() const { return wgmma_; }

  double operator[](const Fitted& constant) const {
    return refit_ == nullptr ? constant.value
                             : refit_->try_emplace(&constant, constant.value).first->second;
  }

 private:
  const v1::Environment& environment_;
  Refit* refit_;
  double launch_, memory_, clock_, wgmma_;  // Times over an H100's.
};

}  // namespace hone::kernels
