// A client's part for adaptive precision.
#include "client/cpp/client.h"
#include "kernels/launch/gauges.h"
#include "tuning/live/calibration.h"

namespace hone {
namespace {

// The output goes to memory of its own, since the caller's may be an input too.
StatusOr<Rehearsal> Rehearse(const Plan& plan, Buffers inputs, Stream stream, Gauges& gauges) {
  const int64_t bytes = SpanBytes(plan.answer().problem().outputs(0));
  const std::shared_ptr<char> output = gauges.AllocateOnGpu(bytes);
  const std::shared_ptr<char> workspace = gauges.AllocateOnGpu(plan.workspace_bytes() + 1);
  if (!output || !workspace)
    return absl::ResourceExhaustedError("the GPU has no room to try the precisions");
  std::vector<void*> tensors(inputs.begin(), inputs.end());
  tensors.push_back(output.get());
  Status launched;
  const auto launch = [&] { launched.Update(plan.Launch(tensors, workspace.get(), stream)); };
  launch();
  Rehearsal rehearsal{plan.answer().time_us(), std::vector<float>(bytes / sizeof(float))};
  if (!plan.answer().measured_on().empty() || rehearsal.time_us == 0) {
    HONE_ASSIGN_OR_RETURN(rehearsal.time_us, gauges.TimeUs(launch, true));
  }
  HONE_RETURN_IF_ERROR(launched);
  HONE_RETURN_IF_ERROR(gauges.Copy(rehearsal.output.data(), output.get(), bytes));
  return rehearsal;
}

}  // namespace

StatusOr<PlanPtr> Client::Calibrate(const Call& call, Buffers inputs, Stream stream,
                                    const ResolveOptions& options) {
  HONE_ASSIGN_OR_RETURN(v1::Problem problem, call.ToProblem());
  HONE_ASSIGN_OR_RETURN(const PlanPtr exact, Fetch(problem, options));
  if (exact->answer().max_error() == 0 || IsCapturing(stream)) return Resolve(call, options);
  StreamGaugeMaker maker;
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<Gauges> gauges, maker.Make(stream, 0));
  std::map<v1::Precision, PlanPtr> plans;
  const auto rehearse = [&](v1::Precision precision) -> StatusOr<Rehearsal> {
    problem.mutable_numerics()->set_precision(precision);
    HONE_ASSIGN_OR_RETURN(plans[precision], Fetch(problem, options));
    return Rehearse(*plans[precision], inputs, stream, *gauges);
  };
  HONE_ASSIGN_OR_RETURN(const Calibration chosen,
                        hone::Calibrate(exact->answer().max_error(), rehearse));
  HONE_RETURN_IF_ERROR(Put(call, options, plans.at(chosen.precision)));
  return plans.at(chosen.precision);
}

}  // namespace hone
