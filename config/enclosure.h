// Where a process runs: on the open machine, or in a batch job or a container.
//
// A daemon has its starter's cards and ends with its starter's job, so it can serve only its own
// enclosure. The daemons of several that name one store are siblings: see server/siblings.h.
#pragma once

#include <array>
#include <string>

#include "base/process.h"

namespace hone {

struct Enclosure {
  // The variables that it depends on.
  static constexpr auto kVariables = std::to_array<std::string_view>(
      {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "NVIDIA_VISIBLE_DEVICES"});

  // This process's. It loads no driver.
  static Enclosure Of(const Variables& variables);

  // A digest of its job and of the cards that it was given or denied. Empty on the open machine.
  std::string grant;

  // A digest of that and of its /tmp, in which its processes meet.
  std::string id;
};

// What a daemon's name ends with in a store's lock.
inline std::string MarkOf(const Enclosure& enclosure) { return " [" + enclosure.id + "]"; }

}  // namespace hone
