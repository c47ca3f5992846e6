// A call of one of PyTorch's operators, as the Router takes it.
#pragma once

#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>

#include <bit>
#include <charconv>
#include <functional>
#include <optional>

#include "client/routing/call.h"
#include "client/torch/layout.h"
#include "client/torch/releases.h"

// From PyTorch's stable C interface, whose header has it only beside CUDA's.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::weak]] int32_t aoti_torch_get_current_cuda_stream(int32_t gpu, void** stream);

namespace hone::torch {

using at::IntArrayRef;
using at::Scalar;
using at::Tensor;
using MaybeTensor = std::optional<Tensor>;

inline bool IsGiven(const MaybeTensor& tensor) { return tensor && tensor->defined(); }

// An operator describes its call by a run of these methods. Once one has refused the call, the rest
// do no harm. The tensors that it is given must outlive it.
class AtenCall : public routing::LibraryCall {
 public:
  static constexpr size_t kMostResults = 4;

  AtenCall(std::string_view operator_name, const at::Tensor& first)
      : device_(first.device()), dtype_(first.scalar_type()) {
    name = operator_name;
    gpu = device_.is_cuda() ? device_.index() : -1;
  }

  at::ScalarType dtype() const { return dtype_; }

  void Refuse(std::string_view reason) {
    if (refusal.empty()) refusal = reason;
  }

  // For what PyTorch itself will raise an error about. Returns `holds`.
  bool Expect(bool holds) {
    if (!holds) Refuse("its arguments do not fit together");
    return holds;
  }

  void Begin(std::string_view operation) { parts.at(part_count++).operation = operation; }

  void Attribute(std::string_view attribute, std::string_view value) {
    ((current().attributes += ' ') += attribute).append("=").append(value);
  }

  void Attribute(std::string_view attribute, double value) {
    std::array<char, 32> text;  // NOLINT: written before it is read.
    Attribute(attribute, {text.begin(), std::to_chars(text.begin(), text.end(), value).ptr});
  }

  void Input(const at::Tensor& tensor) { Input(tensor, Layout::Of(tensor)); }

  void Input(const at::Tensor& tensor, const Layout& view) {
    Add(tensor, view);
    current().inputs = current().count;
  }

  // The operator's result of this number, which Hone is to make, and sees as `view`.
  void Output(size_t result, Layout layout, at::ScalarType dtype, const Layout& view) {
    wanted_.at(result) = {std::move(layout), dtype, Add(dtype, view)};
  }

  // The same for one that the caller has made, as the operator's `out`.
  void Output(const at::Tensor& out) {
    if (routing::Operand* const operand = Add(out, Layout::Of(out));
        operand != nullptr && Overlaps(*operand))
      Refuse("its output lies in an input's memory");
    results.front() = out;
  }

  // What is left to do when Hone's kernels have been queued.
  void Then(std::function<void()> finish) { finish_ = std::move(finish); }

  // Call it last.
  void Close() {
    if (!refusal.empty()) part_count = 0;
    const at::Context& context = at::globalContext();
    if (!context.deterministicAlgorithms() && !context.deterministicCuDNN()) return;
    Refuse("a change of kernel would not be deterministic");
    for (int i = 0; i < part_count; ++i) parts.at(i).attributes += " deterministic=true";
  }

  bool AllocateOutputs() override {
    try {
      for (size_t i = 0; i < kMostResults; ++i) {
        const std::optional<Wanted>& wanted = wanted_.at(i);
        if (!wanted) continue;
        results.at(i).reset();
        results.at(i) = at::empty_strided(wanted->layout.sizes, wanted->layout.strides,
                                          at::TensorOptions(device_).dtype(wanted->dtype));
        wanted->operand->address = results.at(i).mutable_data_ptr();
      }
      return true;
    } catch (const c10::OutOfMemoryError&) {
      return false;
    }
  }

  void Finish() override {
    if (finish_) finish_();
  }

  std::shared_ptr<char> Allocate(int64_t bytes) override {
    try {
      at::Tensor memory = at::empty({bytes}, at::TensorOptions(device_).dtype(at::kByte));
      char* const address = static_cast<char*>(memory.mutable_data_ptr());
      return {address, [memory = std::move(memory)](char*) {}};
    } catch (const c10::OutOfMemoryError&) {
      return nullptr;
    }
  }

  void* stream() const override {
    void* current = nullptr;
    if (gpu >= 0) aoti_torch_get_current_cuda_stream(gpu, &current);
    return current;
  }

  std::array<at::Tensor, kMostResults> results;

 protected:
  ~AtenCall() = default;

 private:
  static constexpr int kAligned = 256;

  struct Wanted {
    Layout layout;
    at::ScalarType dtype;
    routing::Operand* operand;
  };

  routing::Problem& current() { return parts.at(part_count - 1); }

  static std::optional<routing::Type> TypeOf(at::ScalarType dtype) {
    switch (dtype) {
      case at::kHalf: return routing::Type::kF16;
      case at::kBFloat16: return routing::Type::kBf16;
      case at::kFloat: return routing::Type::kF32;
      case at::kDouble: return routing::Type::kF64;
      default: return std::nullopt;
    }
  }

  // Null if it refuses the call.
  routing::Operand* Add(at::ScalarType dtype, const Layout& view) {
    const std::optional<routing::Type> type = TypeOf(dtype);
    if (!type) Refuse("Hone takes f16, bf16, f32 and f64");
    if (view.sizes.size() > routing::Operand::kMostRank) Refuse("a tensor has over 8 dimensions");
    if (std::ranges::count(view.sizes, 0) > 0) Refuse("a tensor is empty");
    if (!type || !refusal.empty()) return nullptr;
    routing::Operand& operand = current().slots.at(current().count++);
    operand.type = *type;
    operand.rank = static_cast<int>(view.sizes.size());
    operand.alignment = kAligned;
    std::ranges::copy(view.sizes, operand.sizes.begin());
    std::ranges::copy(view.strides, operand.strides.begin());
    return &operand;
  }

  routing::Operand* Add(const at::Tensor& tensor, const Layout& view) {
    if (tensor.key_set().has_any(kMoreThanMemory)) Refuse("a tensor is more than its memory");
    Expect(tensor.device() == device_);
    routing::Operand* const operand = Add(tensor.scalar_type(), view);
    if (operand == nullptr) return nullptr;
    operand->address = const_cast<void*>(tensor.const_data_ptr());
    const uint64_t place = gpu >= 0 ? std::bit_cast<uintptr_t>(operand->address)
                                    : tensor.storage_offset() * tensor.itemsize();
    operand->alignment = 1 << std::countr_zero(place | kAligned);
    return operand;
  }

  bool Overlaps(const routing::Operand& output) {
    const auto extent = [&](const routing::Operand& operand) {
      int64_t last = 0;
      for (int i = 0; i < operand.rank; ++i)
        last += (operand.sizes.at(i) - 1) * operand.strides.at(i);
      const auto first = std::bit_cast<uintptr_t>(operand.address);
      return std::pair(first, first + (last + 1) * c10::elementSize(dtype_));
    };
    return std::ranges::any_of(current().operands().first(current().inputs),
                               [&](const auto& input) {
                                 return extent(input).first < extent(output).second &&
                                        extent(output).first < extent(input).second;
                               });
  }

  const at::Device device_;
  const at::ScalarType dtype_;
  std::array<std::optional<Wanted>, kMostResults> wanted_;
  std::function<void()> finish_;
};

}  // namespace hone::torch
