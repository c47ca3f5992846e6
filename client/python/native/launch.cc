#include "client/python/native/launch.h"

#include "tuning/expression/element.h"

namespace hone::python {
namespace {

// PyTorch takes sizes a third quicker as arguments than as a list.
nb::object NewOutput(const TensorClass& kind, nb::handle like, v1::DType dtype_of_like,
                     const v1::Tensor& output) {
  const auto& sizes = output.shape();
  if (output.dtype() == dtype_of_like && sizes.size() == 2)
    return kind.empty_like(like, sizes[0], sizes[1]);
  if (output.dtype() == dtype_of_like && sizes.size() == 3)
    return kind.empty_like(like, sizes[0], sizes[1], sizes[2]);
  nb::list shape;
  for (const int64_t size : sizes) shape.append(size);
  return kind.framework.attr("empty")(like, shape, NumpyName(output.dtype()));
}

// What PyTorch keeps beside a tensor's data, and DLPack leaves out.
bool IsMoreThanItsMemory(nb::handle tensor) {
  if (nb::getattr(tensor, "requires_grad", nb::none()).is(Py_True)) return true;
  const nb::object is_negated = nb::getattr(tensor, "is_neg", nb::none());
  return !is_negated.is_none() && is_negated().is(Py_True);
}

void AwaitStream(Stream stream) {
  if (const Status status = Blocking([&] { return kernels::Synchronise(stream); }); !status.ok())
    Raise(status);
}

// With a workspace from the framework of `like`, a tensor on the stream's GPU.
void LaunchBeside(nb::handle like, uintptr_t stream, bool waits, const Plan& plan,
                  TensorClasses& classes, std::span<const uintptr_t> addresses,
                  const Attributes& scalars) {
  const auto kind = classes.Of(like);
  nb::object workspace;  // The allocator reuses this only for later work on the stream.
  uintptr_t address = 0;
  if (plan.workspace_bytes() > 0) {
    workspace = kind->framework.attr("workspace")(like, plan.workspace_bytes());
    address = classes.Of(workspace)->ViewOf(workspace).address;
  }
  LaunchPlan(plan, addresses, address, stream, scalars);
  if (waits) AwaitStream(std::bit_cast<Stream>(stream));
}

}  // namespace

Call CallOf(std::string_view operation, std::span<const View> views, size_t inputs,
            const Attributes& attributes) {
  Call call(operation);
  for (size_t i = 0; i < views.size(); ++i) {
    const View& view = views[i];
    const v1::DType dtype = TypeNamed(view.dtype);
    if (dtype == v1::DTYPE_UNSPECIFIED)
      Raise(
          BadInput("a tensor is {}; operations take floats of 8 to 64 bits, integers and bools, in "
                   "this machine's byte order",
                   view.dtype));
    if (view.gpu != views.front().gpu) Raise(BadInput("the tensors are on different devices"));
    const int alignment = view.gpu < 0 ? 0 : AlignmentOf(view.address);  // Host data is copied.
    (call.*(i < inputs ? &Call::Input : &Call::Output))(dtype, view.shape, view.strides, alignment);
  }
  for (const auto& [name, value] : attributes) call.Attribute(name, value);
  return call;
}

void LaunchPlan(const Plan& plan, std::span<const uintptr_t> tensors, uintptr_t workspace,
                uintptr_t stream, const Attributes& scalars) {
  const auto& declared = plan.answer().plan().scalars();
  std::vector<std::string> bytes(scalars.empty() ? 0 : declared.size());
  std::vector<const void*> values(bytes.size());
  for (const auto& [name, text] : scalars) {
    const auto scalar = std::ranges::find(declared, name, &v1::Scalar::name);
    if (scalar == declared.end()) Raise(BadInput("the plan has no scalar {}", name));
    const StatusOr<std::string> value = ScalarBytes(text, scalar->dtype());
    if (!value.ok()) Raise(Within(name, value.status()));
    values[scalar - declared.begin()] = (bytes[scalar - declared.begin()] = *value).data();
  }
  Status status;
  {
    const nb::gil_scoped_release unlocked;  // A launch waits if the queue is full.
    status = plan.Launch({reinterpret_cast<void* const*>(tensors.data()), tensors.size()},
                         std::bit_cast<void*>(workspace), std::bit_cast<Stream>(stream), values);
  }
  if (!status.ok()) Raise(status);
}

nb::object LaunchOperation(Client& client, TensorClasses& classes, std::string_view operation,
                           const nb::tuple& inputs, const nb::tuple& outputs,
                           const Attributes& attributes, const Attributes& scalars,
                           ResolveOptions options) {
  absl::InlinedVector<View, 4> views;
  absl::InlinedVector<uintptr_t, 8> addresses;
  bool all_known = true;
  for (const nb::tuple* tensors : {&inputs, &outputs}) {
    for (const nb::handle tensor : *tensors) {
      const auto kind = classes.Of(tensor);
      all_known &= kind->is_known;
      const bool written = tensors == &outputs;
      if (written || (kind->exchange == nullptr) || IsMoreThanItsMemory(tensor))
        kind->framework.attr("admit")(tensor, written);
      addresses.push_back(views.emplace_back(kind->ViewOf(tensor)).address);
    }
  }
  if (views.empty()) Raise(BadInput("{} needs a tensor", operation));
  const int gpu = views.front().gpu;
  if (gpu < 0) return nb::none();

  const nb::object first = inputs.empty() ? outputs[0] : inputs[0];
  const auto kind = classes.Of(first);
  const Call call = CallOf(operation, views, inputs.size(), attributes);
  const OnGpu entered(gpu);
  const auto stream_address = nb::cast<uintptr_t>(kind->stream(gpu));
  auto* const stream = std::bit_cast<Stream>(stream_address);
  // __dlpack__ has made an unknown framework's tensors ready for the default stream. Once the call
  // returns, that framework may read or reuse their memory on any stream of its own.
  const bool waits = !all_known && !kernels::IsCapturing(stream);
  if (waits && stream != nullptr) AwaitStream(nullptr);
  PlanPtr plan = client.Find(call, options);
  if (!plan) plan = ValueOrRaise(Blocking([&] { return client.Resolve(call, options); }));
  if (plan->answer().max_error() > 0) {
    const Buffers data(reinterpret_cast<void* const*>(addresses.data()), inputs.size());
    if (!kernels::IsCapturing(stream))
      plan = ValueOrRaise(Blocking([&] { return client.Calibrate(call, data, stream, options); }));
  }

  const v1::Problem& problem = plan->answer().problem();
  nb::list made;
  for (int i = 0; outputs.empty() && i < problem.outputs_size(); ++i) {
    const nb::object output =
        NewOutput(*kind, first, problem.inputs(0).dtype(), problem.outputs(i));
    addresses.push_back(classes.Of(output)->ViewOf(output).address);
    made.append(output);
  }
  LaunchBeside(first, stream_address, waits, *plan, classes, addresses, scalars);
  // No sooner, since adopting may copy: JAX narrows 64-bit types.
  for (size_t i = 0; !kind->is_known && i < made.size(); ++i)
    made[i] = kind->framework.attr("adopt")(first, made[i]);
  return outputs.empty() ? nb::object(made) : nb::object(outputs);
}

}  // namespace hone::python
