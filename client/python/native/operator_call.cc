#include "client/python/native/operator_call.h"

#include "client/formats/workload.h"
#include "client/python/native/errors.h"
#include "tuning/problem/numerics.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::python {
namespace {

routing::Operand OperandOf(const v1::Tensor& tensor) {
  routing::Operand operand{static_cast<routing::Type>(tensor.dtype()),
                           tensor.shape_size(),
                           tensor.alignment(),
                           nullptr,
                           {},
                           {}};
  std::ranges::copy(tensor.shape(), operand.sizes.begin());
  std::ranges::copy(tensor.strides(), operand.strides.begin());
  return operand;
}

// Null if the framework has no memory for it.
nb::object Allocated(const auto& allocate) {
  try {
    return allocate();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_RuntimeError)) throw;
    return {};
  }
}

}  // namespace

Operation::Operation(std::string name, std::string refusal, const std::string& problem, int gpu,
                     bool counts_host)
    : name(std::move(name)), refusal(std::move(refusal)), gpu(gpu), counts_host(counts_host) {
  if (problem.empty()) return;
  const v1::Problem parsed = ValueOrRaise(ParseProblem(problem));
  operation = parsed.operation();
  routing::Problem& made = this->problem.emplace();
  made.attributes = PairsText(parsed.attributes()) + NumericsText(parsed.numerics());
  made.inputs = parsed.inputs_size();
  for (const v1::Tensor* tensor : TensorsOf(parsed))
    made.slots.at(made.count++) = OperandOf(ValueOrRaise(Canonical(*tensor)));
}

OperatorCall::OperatorCall(const Operation& operation, TensorClasses& classes,
                           const nb::tuple& inputs, nb::handle rival, nb::handle new_output)
    : classes_(classes), first_(inputs[0]), rival_(rival), new_output_(new_output) {
  name = operation.name;
  refusal = operation.refusal;
  gpu = operation.gpu;
  counts_host = operation.counts_host;
  if (gpu >= 0)
    stream_ = std::bit_cast<void*>(nb::cast<uintptr_t>(classes.Of(first_)->stream(gpu)));
  if (!operation.problem) return;
  routing::Problem& problem = parts.at(part_count++) = *operation.problem;
  problem.operation = operation.operation;
  int slot = 0;
  for (const nb::handle input : inputs) {
    if (!input.is_none()) problem.slots.at(slot++).address = AddressOf(input);
  }
}

void OperatorCall::RunRival() {
  const nb::gil_scoped_acquire locked;
  output_.reset();
  output_ = rival_();
}

bool OperatorCall::AllocateOutputs() {
  const nb::gil_scoped_acquire locked;
  output_.reset();
  output_ = Allocated(new_output_);
  if (!output_.is_valid()) return false;
  int slot = parts[0].inputs;
  for (const nb::handle output : nb::isinstance<nb::tuple>(output_) ? nb::borrow<nb::tuple>(output_)
                                                                    : nb::make_tuple(output_))
    parts[0].slots.at(slot++).address = AddressOf(output);
  return true;
}

std::shared_ptr<char> OperatorCall::Allocate(int64_t bytes) {
  const nb::gil_scoped_acquire locked;
  nb::object memory =
      Allocated([&] { return classes_.Of(first_)->framework.attr("workspace")(first_, bytes); });
  if (!memory.is_valid()) return nullptr;
  char* const address = static_cast<char*>(AddressOf(memory));
  return {address, [tensor = memory.release()](char*) {
            const nb::gil_scoped_acquire releasing;
            tensor.dec_ref();
          }};
}

void* OperatorCall::AddressOf(nb::handle tensor) const {
  return std::bit_cast<void*>(classes_.Of(tensor)->ViewOf(tensor).address);
}

}  // namespace hone::python
