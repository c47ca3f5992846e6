#include "client/cpp/client.h"

#include "client/cpp/transport/fork.h"
#include "kernels/launch/gauges.h"
#include "tuning/live/calibration.h"

namespace hone {
namespace {

// The output goes to memory of its own, since the caller's may be an input too.
StatusOr<Rehearsal> Rehearse(const Plan& plan, Buffers inputs, Stream stream,
                             kernels::Gauges& gauges) {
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

StatusOr<std::unique_ptr<Client>> Client::Connect() {
  HONE_ASSIGN_OR_RETURN(const Config config, LoadConfig());
  return Connect(config);
}

StatusOr<std::unique_ptr<Client>> Client::Connect(const Config& config, size_t max_plans) {
  HONE_ASSIGN_OR_RETURN(Connection connection, Connection::Open(config));
  return std::unique_ptr<Client>(new Client(std::move(connection), max_plans));
}

// The profiler's last report comes while the plans still hold their samples.
Client::~Client() {
  plans_.Close();
  if (internal::IsForkedChild())
    std::ignore = profiler_.release();  // NOLINT: its thread is the parent's.
  profiler_.reset();
}

Status Client::Define(const v1::Definition& definition) {
  v1::Problem problem;
  problem.set_operation(definition.operation());
  const std::string before = connection_.QueryFor(problem).definition();
  HONE_ASSIGN_OR_RETURN(const std::string id, connection_.Define(definition));
  plans_.NoteDefinition(definition.operation(), id != before);
  return OkStatus();
}

Status Client::Prepare(int64_t first, int64_t last, const std::function<Call(int64_t)>& call_for,
                       const ResolveOptions& options) {
  if (first < 0 || first > last) return BadInput("{} to {} is not a range of sizes", first, last);
  for (int64_t size = last; size >= first; --size)
    HONE_RETURN_IF_ERROR(Resolve(call_for(size), options).status());
  return OkStatus();
}

StatusOr<PlanPtr> Client::Calibrate(const Call& call, Buffers inputs, Stream stream,
                                    const ResolveOptions& options) {
  HONE_ASSIGN_OR_RETURN(v1::Problem problem, call.ToProblem());
  HONE_ASSIGN_OR_RETURN(const PlanPtr exact, plans_.Fetch(problem, options));
  if (exact->answer().max_error() == 0 || kernels::IsCapturing(stream))
    return Resolve(call, options);
  kernels::StreamGaugeMaker maker;
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<kernels::Gauges> gauges, maker.Make(stream, 0));
  std::map<v1::Precision, PlanPtr> plans;
  const auto rehearse = [&](v1::Precision precision) -> StatusOr<Rehearsal> {
    problem.mutable_numerics()->set_precision(precision);
    HONE_ASSIGN_OR_RETURN(plans[precision], plans_.Fetch(problem, options));
    return Rehearse(*plans[precision], inputs, stream, *gauges);
  };
  HONE_ASSIGN_OR_RETURN(const Calibration chosen,
                        hone::Calibrate(exact->answer().max_error(), rehearse));
  HONE_RETURN_IF_ERROR(plans_.Put(call, options, plans.at(chosen.precision)));
  return plans.at(chosen.precision);
}

StatusOr<Executed> Client::Execute(const v1::Problem& problem,
                                   std::span<const std::string_view> inputs,
                                   const v1::DeviceSelector& device,
                                   const ResidentNames& residents) const {
  v1::ResolveRequest request;
  *request.mutable_query() = connection_.QueryFor(problem);
  *request.mutable_query()->mutable_device() = device;
  return connection_.Execute(request, inputs, residents, profiling());
}

StatusOr<std::vector<v1::Profile>> Client::Profiles(const v1::ListProfilesRequest& request) {
  if (internal::IsForkedChild()) return internal::Forked();
  profiler_->Report();
  return connection_.ListProfiles(request);
}

void Client::ClearCache() {
  once_.Clear();
  plans_.Clear();
}

}  // namespace hone
