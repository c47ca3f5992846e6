// Puts the Router in front of PyTorch's own kernels, in its dispatcher. That is below autograd,
// autocast, modes and subclasses, which all stay as they are.
//
// hone/torch/_bridge.py builds this against the installed PyTorch, with HONE_TORCH_HAS_CUDA set.
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_log_softmax_cpu_dispatch.h>
#include <ATen/ops/_softmax_cpu_dispatch.h>
#include <ATen/ops/addmm_cpu_dispatch.h>
#include <ATen/ops/bmm_cpu_dispatch.h>
#include <ATen/ops/convolution_backward_compositeexplicitautograd_dispatch.h>
#include <ATen/ops/convolution_compositeexplicitautograd_dispatch.h>
#include <ATen/ops/mm_cpu_dispatch.h>
#include <ATen/ops/native_batch_norm_cpu_dispatch.h>
#include <ATen/ops/native_layer_norm_backward_cpu_dispatch.h>
#include <ATen/ops/native_layer_norm_cpu_dispatch.h>
#include <c10/util/Registry.h>
#include <torch/library.h>

#if HONE_TORCH_HAS_CUDA
#include <ATen/ops/_fused_rms_norm_backward_cuda_dispatch.h>
#include <ATen/ops/_fused_rms_norm_cuda_dispatch.h>
#include <ATen/ops/_log_softmax_cuda_dispatch.h>
#include <ATen/ops/_softmax_cuda_dispatch.h>
#include <ATen/ops/addmm_cuda_dispatch.h>
#include <ATen/ops/bmm_cuda_dispatch.h>
#include <ATen/ops/convolution_backward_cuda_dispatch.h>
#include <ATen/ops/cudnn_batch_norm_cuda_dispatch.h>
#include <ATen/ops/mm_cuda_dispatch.h>
#include <ATen/ops/native_batch_norm_cuda_dispatch.h>
#include <ATen/ops/native_layer_norm_backward_cuda_dispatch.h>
#include <ATen/ops/native_layer_norm_cuda_dispatch.h>
#endif

#include <list>

#include "client/routing/let_go.h"
#include "client/torch/products.h"
#include "client/torch/rows.h"

// As c10/cuda/CUDACachingAllocator.h has them. That needs CUDA's headers, which a user may lack.
namespace c10 {
class C10_API FreeMemoryCallback {
 public:
  virtual ~FreeMemoryCallback() = default;
  virtual bool Execute() = 0;
};
C10_DECLARE_REGISTRY(FreeCudaMemoryCallbacksRegistry, FreeMemoryCallback);
}  // namespace c10

namespace hone::torch {
namespace {

using routing::Routing;

// A call with the arguments for PyTorch's own kernel.
template <typename Result, typename... Arguments>
class BoundCall final : public AtenCall {
 public:
  using Rival = Result (*)(Arguments...);

  BoundCall(std::string_view name, Rival rival, const Arguments&... arguments)
      : AtenCall(name, std::get<0>(std::tie(arguments...))),
        rival_(rival),
        arguments_(arguments...) {}

  void RunRival() override {
    if constexpr (std::is_reference_v<Result>) {
      std::apply(rival_, arguments_);
    } else {
      results = {};
      Results() = std::apply(rival_, arguments_);
    }
  }

  // References to what the operator returns: its `out`, a tensor, or a tuple of them.
  decltype(auto) Results() {
    if constexpr (std::is_reference_v<Result>) {
      return std::get<sizeof...(Arguments) - 1>(arguments_);
    } else if constexpr (std::is_same_v<Result, Tensor>) {
      return results.front();
    } else {
      return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
        return std::tie(results[kIndex]...);
      }(std::make_index_sequence<std::tuple_size_v<Result>>());
    }
  }

 private:
  Rival rival_;
  std::tuple<const Arguments&...> arguments_;
};

// The allocator calls this whenever it is about to take more of a GPU's memory.
class RoomMaker final : public c10::FreeMemoryCallback {
 public:
  explicit RoomMaker(Routing* router) : router_(router) {}

  bool Execute() override {
    if (router_ != nullptr) router_->MakeRoom();
    return false;  // None of the allocator's own blocks has come free.
  }

 private:
  Routing* router_;
};

class Silence final : public c10::WarningHandler {
 public:
  void process(const c10::Warning&) override {}
};

// Its kernels stay registered for good, since other threads may be running them. With no router,
// each is a jump to PyTorch's.
class Bridge {
 public:
  Bridge();

  void Attach(Routing* router) {
    for (Operator& each : operators_) each.let_go.Forget();
    router_ = router;
  }

 private:
  struct Operator {
    std::string name;
    routing::LetGo let_go;
  };

  // A kernel that somebody else has put in PyTorch's place stays there.
  static bool IsPyTorchs(const c10::OperatorHandle& handle, c10::DispatchKey device) {
    const std::string table = handle.dumpState();
    const size_t line = table.find(std::string("\n") + c10::toString(device) + ": ");
    return line == std::string::npos ||
           table.find("ATen/Register", line) < table.find('\n', line + 1);
  }

  template <typename Result = Tensor, typename... Arguments>
  void Route(c10::DispatchKey device, const std::string& name,
             void (*describe)(AtenCall&, Arguments...),
             std::type_identity_t<Result (*)(Arguments...)> rival) {
    const c10::OperatorName parsed = ::torch::jit::parseName("aten::" + name);
    const auto handle = c10::Dispatcher::singleton().findOp(parsed);
    if (!handle || !IsPyTorchs(*handle, device)) return;
    Operator& self = operators_.emplace_back();
    self.name = parsed.name;
    const auto kernel = [this, &self, describe, rival](Arguments... arguments) -> Result {
      Routing* const router = router_.load(std::memory_order_acquire);
      if (router == nullptr) return rival(arguments...);
      const int stands_for = router->insists() ? 1 : self.let_go.Next();
      if (stands_for == 0) return rival(arguments...);

      BoundCall<Result, Arguments...> call(self.name, rival, arguments...);
      call.stands_for = stands_for;
      describe(call, arguments...);
      call.Close();
      self.let_go.Note(router->Run(call));
      return call.Results();
    };
    library_.impl(name.c_str(), ::torch::dispatch(device, kernel));
  }

  std::atomic<Routing*> router_ = nullptr;
  std::list<Operator> operators_;
  ::torch::Library library_{::torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__};
};

Bridge::Bridge() {
  using enum c10::DispatchKey;
  using Three = std::tuple<Tensor, Tensor, Tensor>;
  namespace composite = at::compositeexplicitautograd;
  Silence silence;  // PyTorch warns of a kernel that replaces another.
  const c10::WarningUtils::WarningHandlerGuard silenced(&silence);

  // The host's calls are for the recorder, the report and mode(always=True).
  Route(CPU, "mm", Mm, at::cpu::mm);
  Route(CPU, "bmm", Bmm, at::cpu::bmm);
  Route(CPU, "addmm", Addmm, at::cpu::addmm);
  Route<Tensor&>(CPU, "mm.out", MmOut, at::cpu::mm_outf);
  Route<Tensor&>(CPU, "bmm.out", BmmOut, at::cpu::bmm_outf);
  Route<Tensor&>(CPU, "addmm.out", AddmmOut, at::cpu::addmm_outf);
  Route(CPU, "convolution", Convolution, composite::convolution);
  Route<Three>(CPU, "convolution_backward", ConvolutionBackward, composite::convolution_backward);
  Route<Three>(CPU, "native_layer_norm", LayerNorm, at::cpu::native_layer_norm);
  Route<Three>(CPU, "native_layer_norm_backward", LayerNormBackward,
               at::cpu::native_layer_norm_backward);
  Route<Three>(CPU, "native_batch_norm", NativeBatchNorm, at::cpu::native_batch_norm);
  Route(CPU, "_softmax", Softmax, at::cpu::_softmax);
  Route(CPU, "_log_softmax", LogSoftmax, at::cpu::_log_softmax);
#if HONE_TORCH_HAS_CUDA
  using Two = std::tuple<Tensor, Tensor>;
  using Four = std::tuple<Tensor, Tensor, Tensor, Tensor>;
  Route(CUDA, "mm", Mm, at::cuda::mm);
  Route(CUDA, "bmm", Bmm, at::cuda::bmm);
  Route(CUDA, "addmm", Addmm, at::cuda::addmm);
  Route<Tensor&>(CUDA, "mm.out", MmOut, at::cuda::mm_outf);
  Route<Tensor&>(CUDA, "bmm.out", BmmOut, at::cuda::bmm_outf);
  Route<Tensor&>(CUDA, "addmm.out", AddmmOut, at::cuda::addmm_outf);
  Route(CUDA, "convolution", Convolution, composite::convolution);
  Route<Three>(CUDA, "convolution_backward", ConvolutionBackward, at::cuda::convolution_backward);
  Route<Three>(CUDA, "native_layer_norm", LayerNorm, at::cuda::native_layer_norm);
  Route<Three>(CUDA, "native_layer_norm_backward", LayerNormBackward,
               at::cuda::native_layer_norm_backward);
  Route<Two>(CUDA, "_fused_rms_norm", RmsNorm, at::cuda::_fused_rms_norm);
  Route<Two>(CUDA, "_fused_rms_norm_backward", RmsNormBackward, at::cuda::_fused_rms_norm_backward);
  Route<Three>(CUDA, "native_batch_norm", NativeBatchNorm, at::cuda::native_batch_norm);
  Route<Four>(CUDA, "cudnn_batch_norm", CudnnBatchNorm, at::cuda::cudnn_batch_norm);
  Route(CUDA, "_softmax", Softmax, at::cuda::_softmax);
  Route(CUDA, "_log_softmax", LogSoftmax, at::cuda::_log_softmax);
  c10::FreeCudaMemoryCallbacksRegistry()->Register(
      "hone", [this] { return std::make_unique<RoomMaker>(router_); });
#endif
}

}  // namespace
}  // namespace hone::torch

// Calls go to this router from now on, or with null to PyTorch. It must never be destroyed.
extern "C" [[gnu::visibility("default")]] void HoneAttach(hone::routing::Routing* router) {
  static auto* const kBridge = new hone::torch::Bridge();
  kBridge->Attach(router);
}
