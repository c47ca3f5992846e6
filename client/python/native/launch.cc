#include "client/python/native/launch.h"

namespace hone::python {
namespace {

nb::object NewOutput(nb::handle framework, nb::handle like, v1::DType dtype_of_like, const v1::Tensor& output) {
  nb::list shape;
  for (const int64_t size : output.shape()) shape.append(size);
  if (output.dtype() == dtype_of_like && !output.shape().empty()) return framework.attr("empty_like")(like, *shape);
  return framework.attr("empty")(like, shape, NumpyName(output.dtype()));
}

}  // namespace

Call CallOf(std::string_view operation, std::span<const View> views, size_t inputs, const Attributes& attributes) {
  Call call(operation);
  for (size_t i = 0; i < views.size(); ++i) {
    const View& view = views[i];
    const v1::DType dtype = TypeNamed(view.dtype);
    if (dtype == v1::DTYPE_UNSPECIFIED)
      Raise(BadInput("a tensor is {}; operations take float16, bfloat16, float32 and float64", view.dtype));
    if (view.gpu != views.front().gpu) Raise(BadInput("the tensors are on different devices"));
    const int alignment = view.gpu < 0 ? 0 : AlignmentOf(view.address);  // Host data is copied.
    (call.*(i < inputs ? &Call::Input : &Call::Output))(dtype, view.shape, view.strides, alignment);
  }
  for (const auto& [name, value] : attributes) {
    if (name != "deterministic" || (value != "true" && value != "false")) call.Attribute(name, value);
    if (name == "deterministic" && value == "true") call.Deterministic();
  }
  return call;
}

void LaunchPlan(const Plan& plan, const std::vector<uintptr_t>& tensors, uintptr_t workspace, uintptr_t stream) {
  Status status;
  {
    const nb::gil_scoped_release unlocked;  // A launch waits if the queue is full.
    status = plan.Launch({reinterpret_cast<void* const*>(tensors.data()), tensors.size()},
                         std::bit_cast<void*>(workspace), std::bit_cast<Stream>(stream));
  }
  if (!status.ok()) Raise(status);
}

nb::object LaunchOperation(Client& client, std::string_view operation, const nb::tuple& inputs, const nb::tuple& outputs,
                           const Attributes& attributes, ResolveOptions options, nb::handle framework) {
  std::vector<View> views;
  std::vector<uintptr_t> addresses;
  views.reserve(inputs.size() + outputs.size());
  addresses.reserve(kMaxArguments);
  for (const nb::tuple* tensors : {&inputs, &outputs}) {
    for (const nb::handle tensor : *tensors) addresses.push_back(views.emplace_back(ViewOf(tensor)).address);
  }
  const int gpu = views.at(0).gpu;
  if (gpu < 0) return nb::none();

  const Call call = CallOf(operation, views, inputs.size(), attributes);
  if (!nb::cast<bool>(framework.attr("allocates"))) options.max_workspace_bytes = 0;
  const auto entered = OnGpu(gpu);
  PlanPtr plan = client.Find(call, options);
  if (!plan) plan = ValueOrRaise(Blocking([&] { return client.Resolve(call, options); }));

  nb::list made;
  for (int i = 0; outputs.empty() && i < plan->answer().problem().outputs_size(); ++i) {
    const v1::Problem& problem = plan->answer().problem();
    made.append(NewOutput(framework, inputs[0], problem.inputs(0).dtype(), problem.outputs(i)));
    addresses.push_back(ViewOf(made[i]).address);
  }
  // The allocator reuses this only for later work on the stream.
  nb::object workspace;
  if (plan->workspace_bytes() > 0) workspace = framework.attr("empty")(inputs[0], nb::make_tuple(plan->workspace_bytes()), "uint8");
  LaunchPlan(*plan, addresses, workspace.is_valid() ? ViewOf(workspace).address : 0, nb::cast<uintptr_t>(framework.attr("stream")(gpu)));
  return outputs.empty() ? nb::object(made) : nb::object(outputs);
}

}  // namespace hone::python
