// How a caller's own candidates are to be checked and timed.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "base/status.h"
#include "hone/v1/verdict.pb.h"

namespace hone {

// How far a candidate's elements may be from the reference's. Integers must be equal.
struct Tolerance {
  std::optional<double> relative =
      {};  // By default 2^-5 for bf16, 2^-7 for f16, 1e-3 for f32 and 1e-9 for f64.
  std::optional<double> absolute = {};  // By default it follows the outputs' smaller entries.
};

struct Rules {
  std::optional<Tolerance> tolerance = Tolerance();  // With none, outputs are not compared.
  bool wait = true;  // If false, the default runs while another process tunes.
  v1::Level level = v1::LEVEL_UNSPECIFIED;
  v1::TimingMode timing_mode = v1::TIMING_MODE_COLD;

  // For candidates that communicate: replaces each number with its maximum over all ranks. Every
  // rank then makes the same runs in the same order, without the daemon, and picks the same winner.
  std::function<Status(std::span<double>)> agree = {};

  // With `agree`: all ranks meet new sizes in the same call. Otherwise each call asks if any has.
  bool same_sizes = false;

  // Padded or regular tensors, such as a mask, positions or a bias of zeros, are real data and
  // no warm-up's. Nothing watches them.
  bool flat = false;

  // A library's own way to time a strategy, in microseconds. It is asked once for each, and only
  // where Hone cannot undo a run, which is then tuned all the same. Give no tolerance with it.
  std::function<StatusOr<double>(const v1::Strategy&)> timer = {};
};

}  // namespace hone
