#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "hone/v1/plan.pb.h"
#include "hone/v1/verdict.pb.h"
#include "hone/worker/check.pb.h"
#include "tuning/family/space.h"
#include "tuning/problem/limit.h"

namespace hone {

// What lets Execute run several problems as one, or one in pieces.
struct Joining {
  // Present if calls that differ only in their first input can run as one. That input and the
  // outputs are then rows with no gaps, and an output's row depends only on that input's row of the
  // same number.
  struct Rows {
    int64_t count;
    // The request for the same problem with another number of rows.
    v1::Problem (*resize)(v1::Problem problem, int64_t count);
  };
  std::optional<Rows> rows = {};

  // Present if one input can be taken a piece at a time, in order. That input is `units` equal runs
  // of bytes, and a piece is some consecutive ones.
  struct Pieces {
    int input;
    int64_t units;
    // The request for a piece of `count` units.
    v1::Problem (*cut)(v1::Problem request, int64_t count);
    // Adds the outputs for `count` units from `first` on to those of the whole problem. Tensors
    // come by slot.
    void (*join)(const v1::Problem& problem, int64_t first, int64_t count,
                 std::span<const std::span<char>> piece, std::span<const std::span<char>> whole);
  };
  std::optional<Pieces> pieces = {};

  // Along the first dimension, each part of the outputs depends only on that part of the first
  // input. So a problem that LiesInRows can be run in batches, or on two devices.
  bool splits = false;

  // The same holds for the first output, and the others do not depend on the first input. Only a
  // reference runs such a problem in parts.
  bool splits_first_output = false;
};

// A problem that a family has accepted.
struct Description {
  v1::Problem problem;  // Every tensor present and canonical; no shorthand.
  std::string label;    // As a workload file would write it.
  bool empty = false;   // There is no arithmetic to do, so nothing is worth measuring.

  // A winner is likely to serve problems of its form whose sizes anchor alike. With no sizes, it
  // serves only its own problem.
  std::string form = {};
  std::vector<int64_t> sizes = {};

  Cost cost = {};
  Joining joining = {};
  bool reducible = false;  // It could be computed in another v1::Precision.

  // The bytes that the request gives a plan's scalars, by name. They are no part of the key.
  std::map<std::string, std::string> scalars = {};
};

// How a problem's time on the CPU grows with its sizes. This lets a Proxy stand in for a large one.
struct Scaling {
  // By slot, a letter for each of a tensor's last dimensions, as in {"mk", "kn", "mn"}. Dimensions
  // with one letter have one size, or else are broadcast.
  std::vector<std::string> axes = {};

  // The letters that the work is proportional to. Each has the least size at which strategies still
  // behave as they do at larger ones.
  std::map<char, int64_t> least = {};

  // A strategy's expected time, in any unit. Without it, time follows the count of operations.
  std::function<double(const v1::Strategy&)> estimate = {};
};

// How to tell a right output from a wrong one.
struct Reference {
  // A built-in family's shares no code with the candidates, and writes each output as row-major
  // f64.
  v1::Plan plan;
  // A candidate must pass each of them. It is then timed on the last one's inputs. Those are
  // random, unless the check has a sample of one.
  std::vector<worker::Check> checks;

  bool on_host = false;     // It runs on the CPU, whatever the candidates' device is.
  bool is_default = false;  // A definition declares none, so its default configuration serves.
  std::vector<v1::Plan> stand_ins = {};  // Tried in turn if the plan could never run.
  Status trouble = {};                   // Why the problem cannot be tuned.

  // Set by ProblemInstance, not by a family. If present, the plan is for this problem, which has
  // fewer of the rows, and may start at any row.
  std::optional<v1::Problem> slab = {};
};

// Like a kernel, a host function gets the address of each argument's value.
using HostFunction = void (*)(std::span<void* const> arguments);
using HostFunctions = std::map<std::string, HostFunction>;

// The text of source files, by the path that plans and #include lines use.
using SourceFiles = std::map<std::string, std::string>;

inline constexpr std::array kVendorLibraries = {"cublaslt", "cudnn"};

// The code that a family's plans name.
struct FamilyCode {
  std::string operation;
  std::string checksum;           // Changes whenever the candidates might.
  std::string gpu_checksum = {};  // If set, it does so for a GPU's, and the other for the CPU's.
  SourceFiles sources;
  HostFunctions host_functions;
  std::string measured_by = "daemon";
  // Those of kVendorLibraries that its plans can call. The others' versions are not in its keys.
  std::set<std::string> libraries = {};
  bool reduces = false;  // If not, it never sees a problem with a v1::Precision.

  // Present if a caller has sent the code, which is then built and run only in confinement.
  struct Submission {
    std::string definition_hash;
    std::string files_checksum;  // Modules depend on nothing else of the definition.
    std::set<v1::Compiler> compilers;
    std::set<v1::DeviceKind> devices;  // Those that it has kernels for.
    std::string host_code;  // What in it runs on the host as it pleases; empty if nothing.
  };
  std::optional<Submission> submission = {};

  std::string ChecksumOn(v1::DeviceKind kind) const {
    if (gpu_checksum.empty() || kind == v1::DEVICE_KIND_CPU) return checksum;
    return kind == v1::DEVICE_KIND_GPU ? gpu_checksum : checksum + gpu_checksum;
  }
  bool has_foreign_host_code() const { return submission && !submission->host_code.empty(); }
};

// The candidates for one operation. A family is pure: no state, no I/O, the same answer each time.
// Every method but Describe takes a problem that Describe returned.
class Family {
 public:
  virtual ~Family() = default;

  virtual const FamilyCode& code() const = 0;

  // Checks a request, whose tensors are canonical, and spells it out.
  virtual StatusOr<Description> Describe(const v1::Problem& request) const = 0;

  // Adds the strategies that are worth trying, best guess first. The first that is eligible is the
  // default: what runs untuned, and what a winner has to beat. A space of whole breadth then gets
  // those that the cost model has ruled out.
  virtual void Fill(const v1::Problem& problem, const v1::Environment& environment,
                    Space& space) const = 0;

  // Fails with Ineligible, and the reason, if the strategy cannot serve the problem.
  virtual StatusOr<v1::Plan> Plan(const v1::Problem& problem, const v1::Environment& environment,
                                  const v1::Strategy& strategy) const = 0;

  virtual Reference MakeReference(const v1::Problem& problem,
                                  const v1::Environment& environment) const = 0;

  // A cost model that is quick for one strategy. Only its ratios between problems are used, for
  // carrying a measured time from one to another. It gives zero where it cannot tell.
  using Estimator = std::function<double(const v1::Strategy&)>;
  virtual Estimator MakeEstimator(const v1::Problem&, const v1::Environment&) const {
    return [](const v1::Strategy&) { return 0.0; };
  }

  // A family that gives none is always tuned at full size.
  virtual Scaling ScalingOf(const v1::Problem&, const v1::Environment& /*cpu*/) const { return {}; }
};

}  // namespace hone
