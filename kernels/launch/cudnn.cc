#include "kernels/launch/cudnn.h"

#include <cudnn_graph.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "base/shared_library.h"
#include "kernels/launch/gpus.h"

// clang-format off
#define HONE_CUDNN_FUNCTIONS(X)                                                                    \
  X(cudnnBackendCreateDescriptor) X(cudnnBackendDestroyDescriptor) X(cudnnBackendExecute)          \
  X(cudnnBackendFinalize) X(cudnnBackendGetAttribute) X(cudnnBackendSetAttribute) X(cudnnCreate)   \
  X(cudnnGetCudartVersion) X(cudnnGetErrorString) X(cudnnGetVersion) X(cudnnSetStream)
// clang-format on

#define HONE_DNN(function, ...) \
  HONE_RETURN_IF_ERROR(DnnStatus(Dnn()->function(__VA_ARGS__), #function))

namespace hone::kernels {

// It is never destroyed: its context may have gone first.
struct CudnnHandle {
  std::mutex mutex;  // Guards the handle, which holds a stream.
  cudnnHandle_t handle = nullptr;
};

namespace {

constexpr int64_t kMostConfigs = 64;  // Of each of the library's heuristics.

struct DnnLibrary {
  HONE_CUDNN_FUNCTIONS(HONE_DECLARE_FUNCTION)
  VendorCopy copy;
};

StatusOr<DnnLibrary> LoadDnn() {
  DnnLibrary table;
  // Its builds for CUDA 12 and 13 have one name.
  const auto bind = [&](const SharedLibrary& library) -> StatusOr<VendorCopy> {
    HONE_CUDNN_FUNCTIONS(HONE_BIND_FUNCTION)
    return VendorCopy{"the cuDNN in " + library.folder().string(),
                      VendorVersionText(table.cudnnGetVersion()),
                      CudaVersion::OfCode(static_cast<int64_t>(table.cudnnGetCudartVersion()))};
  };
  HONE_ASSIGN_OR_RETURN(table.copy, OpenVendorLibrary({kCudnnFile}, bind));
  return table;
}

const StatusOr<DnnLibrary>& Dnn() {
  static const auto* const kLibrary = new StatusOr<DnnLibrary>(LoadDnn());
  return *kLibrary;
}

Status DnnStatus(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS) return OkStatus();
  const bool refused = status / 1000 == CUDNN_STATUS_NOT_SUPPORTED / 1000 ||
                       status / 1000 == CUDNN_STATUS_BAD_PARAM / 1000;
  return Error(refused ? Code::kUnimplemented : Code::kInternal, "{}: {}", call,
               Dnn()->cudnnGetErrorString(status));
}

using Descriptor = std::shared_ptr<void>;

// One attribute of a descriptor. It points to its values.
struct Setting {
  template <typename Value>
  Setting(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const Value& value)
      : name(name), type(type), count(1), values(static_cast<const void*>(&value)) {}
  template <typename Value>
  Setting(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
          const std::vector<Value>& list)
      : name(name),
        type(type),
        count(std::ssize(list)),
        values(static_cast<const void*>(list.data())) {}

  cudnnBackendAttributeName_t name;
  cudnnBackendAttributeType_t type;
  int64_t count;
  const void* values;
};

constexpr cudnnBackendAttributeType_t kNested = CUDNN_TYPE_BACKEND_DESCRIPTOR;

// Makes descriptors, and owns them, since one refers to those that it was made from. After a
// failure it makes no more, so a chain of calls needs one check.
class Descriptors {
 public:
  void* Blank(cudnnBackendDescriptorType_t type) {
    void* made = nullptr;
    if (status_.ok() && Note(Dnn()->cudnnBackendCreateDescriptor(type, &made)))
      all_.emplace_back(made, Dnn()->cudnnBackendDestroyDescriptor);
    return made;
  }

  void* Make(cudnnBackendDescriptorType_t type, std::initializer_list<Setting> settings) {
    void* const made = Blank(type);
    for (const Setting& s : settings) {
      if (status_.ok())
        Note(Dnn()->cudnnBackendSetAttribute(made, s.name, s.type, s.count, s.values));
    }
    if (status_.ok()) Note(Dnn()->cudnnBackendFinalize(made));
    return made;
  }

  Status TakeStatus() { return std::exchange(status_, OkStatus()); }

 private:
  bool Note(cudnnStatus_t status) { return (status_ = DnnStatus(status, "cuDNN")).ok(); }

  std::vector<Descriptor> all_;
  Status status_;
};

cudnnDataType_t DnnTypeOf(v1::DType dtype) {
  switch (dtype) {
    case v1::DTYPE_F16: return CUDNN_DATA_HALF;
    case v1::DTYPE_BF16: return CUDNN_DATA_BFLOAT16;
    case v1::DTYPE_F64: return CUDNN_DATA_DOUBLE;
    default: return CUDNN_DATA_FLOAT;
  }
}

// A step as the library's graph of operations. A tensor's identifier is its slot.
class Graph {
 public:
  Graph(const v1::CudnnStep& step, Descriptors& made)
      : step_(step),
        made_(made),
        sums_(step.x().tensor().dtype() == v1::DTYPE_F64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT) {}

  void* Build(cudnnHandle_t handle) {
    static const std::map<std::string, cudnnPointwiseMode_t> kModes = {
        {"relu", CUDNN_POINTWISE_RELU_FWD},
        {"gelu", CUDNN_POINTWISE_GELU_FWD},
        {"gelu_tanh", CUDNN_POINTWISE_GELU_APPROX_TANH_FWD},
        {"silu", CUDNN_POINTWISE_SWISH_FWD}};
    const auto mode = kModes.find(step_.activation());
    const bool activates = mode != kModes.end();
    void* y = TensorOf(step_.y(), step_.has_bias() || activates);
    std::vector<void*> operations = {Convolution(y)};
    if (step_.has_bias()) {
      void* const sum = std::exchange(y, TensorOf(step_.y(), activates));
      operations.push_back(made_.Make(
          CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
          {{CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, kNested, Pointwise(CUDNN_POINTWISE_ADD)},
           {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, kNested, sum},
           {CUDNN_ATTR_OPERATION_POINTWISE_BDESC, kNested, TensorOf(step_.bias())},
           {CUDNN_ATTR_OPERATION_POINTWISE_YDESC, kNested, y}}));
    }
    if (activates) {
      operations.push_back(made_.Make(
          CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
          {{CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, kNested, Pointwise(mode->second)},
           {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, kNested, y},
           {CUDNN_ATTR_OPERATION_POINTWISE_YDESC, kNested, TensorOf(step_.y())}}));
    }
    return made_.Make(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
                      {{CUDNN_ATTR_OPERATIONGRAPH_OPS, kNested, operations},
                       {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle}});
  }

 private:
  // A value between two operations has the operand's shape, and is never rounded or stored.
  void* TensorOf(const v1::CudnnStep::Operand& operand, bool between = false) {
    const v1::Tensor& tensor = operand.tensor();
    return made_.Make(CUDNN_BACKEND_TENSOR_DESCRIPTOR,
                      {{CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
                        between ? sums_ : DnnTypeOf(tensor.dtype())},
                       {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64,
                        std::vector(tensor.shape().begin(), tensor.shape().end())},
                       {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64,
                        std::vector(tensor.strides().begin(), tensor.strides().end())},
                       {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64,
                        between ? next_between_++ : int64_t{operand.slot()}},
                       {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64,
                        int64_t{std::min(tensor.alignment(), 32)}},
                       {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, between}});
  }

  void* Pointwise(cudnnPointwiseMode_t mode) {
    return made_.Make(CUDNN_BACKEND_POINTWISE_DESCRIPTOR,
                      {{CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode},
                       {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, sums_}});
  }

  void* Geometry() {
    const auto each = [&](int32_t (v1::ConvolutionAxis::*field)() const) {
      std::vector<int64_t> values;
      for (const v1::ConvolutionAxis& axis : step_.axes()) values.push_back((axis.*field)());
      return values;
    };
    return made_.Make(
        CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
        {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, sums_},
         {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION},
         {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{step_.axes_size()}},
         {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, each(&v1::ConvolutionAxis::pad)},
         {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, each(&v1::ConvolutionAxis::pad)},
         {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, each(&v1::ConvolutionAxis::dilation)},
         {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64,
          each(&v1::ConvolutionAxis::stride)}});
  }

  // Each pass has names of its own for the same six attributes.
  struct Names {
    cudnnBackendDescriptorType_t type;
    cudnnBackendAttributeName_t x, w, y, geometry, alpha, beta;
  };

  Names NamesOfPass() const {
    if (step_.written_slot() == step_.x().slot()) {
      return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
    }
    if (step_.written_slot() == step_.w().slot()) {
      return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};
    }
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
  }

  void* Convolution(void* y) {
    const Names names = NamesOfPass();
    const auto with = [&](cudnnBackendAttributeType_t type, auto one) {
      return made_.Make(names.type, {{names.x, kNested, TensorOf(step_.x())},
                                     {names.w, kNested, TensorOf(step_.w())},
                                     {names.y, kNested, y},
                                     {names.geometry, kNested, Geometry()},
                                     {names.alpha, type, one},
                                     {names.beta, type, one - one}});
    };
    return sums_ == CUDNN_DATA_DOUBLE ? with(CUDNN_TYPE_DOUBLE, 1.0) : with(CUDNN_TYPE_FLOAT, 1.0F);
  }

  const v1::CudnnStep& step_;
  Descriptors& made_;
  cudnnDataType_t sums_;
  int64_t next_between_ = 1000;
};

// Whether the configuration's engine keeps to the step's numerics.
bool IsAdmitted(const v1::CudnnStep& step, void* config, Descriptors& made) {
  void* engine = made.Blank(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
  int64_t count = 0;
  if (Dnn()->cudnnBackendGetAttribute(config, CUDNN_ATTR_ENGINECFG_ENGINE, kNested, 1, &count,
                                      static_cast<void*>(&engine)) != CUDNN_STATUS_SUCCESS ||
      Dnn()->cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                      CUDNN_TYPE_NUMERICAL_NOTE, notes.size(), &count,
                                      notes.data()) != CUDNN_STATUS_SUCCESS)
    return false;
  const bool true_f32 = step.x().tensor().dtype() == v1::DTYPE_F32 && !step.numerics().tf32();
  return std::ranges::none_of(std::span(notes).first(count), [&](cudnnBackendNumericalNote_t note) {
    // A transform spreads one element that is not finite over a whole tile.
    return note == CUDNN_NUMERICAL_NOTE_WINOGRAD || note == CUDNN_NUMERICAL_NOTE_FFT ||
           note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && true_f32) ||
           (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && step.numerics().deterministic());
  });
}

// The library's best guesses, and then the engines that serve anything.
StatusOr<std::vector<void*>> AdmittedConfigs(const v1::CudnnStep& step, void* graph,
                                             Descriptors& made) {
  std::vector<void*> admitted;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    void* const heuristic = made.Make(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
                                      {{CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, kNested, graph},
                                       {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode}});
    std::vector<void*> configs(kMostConfigs);
    for (void*& config : configs) config = made.Blank(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    HONE_RETURN_IF_ERROR(made.TakeStatus());
    int64_t count = 0;
    HONE_DNN(cudnnBackendGetAttribute, heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, kNested,
             kMostConfigs, &count, static_cast<void*>(configs.data()));
    configs.resize(std::min(count, kMostConfigs));
    std::ranges::copy_if(configs, std::back_inserter(admitted),
                         [&](void* config) { return IsAdmitted(step, config, made); });
  }
  return admitted;
}

struct Execution {
  void* plan;
  int64_t workspace_bytes = 0;
};

StatusOr<Execution> ExecutionOf(void* config, cudnnHandle_t handle, int64_t most_bytes,
                                Descriptors& made) {
  Execution execution{made.Make(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
                                {{CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle},
                                 {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, kNested, config}})};
  if (const Status status = made.TakeStatus(); !status.ok())
    return Ineligible("{}", MessageOf(status));
  int64_t count = 0;
  HONE_DNN(cudnnBackendGetAttribute, execution.plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
           CUDNN_TYPE_INT64, 1, &count, &execution.workspace_bytes);
  if (execution.workspace_bytes <= most_bytes) return execution;
  return Ineligible("its engine needs a workspace of {} bytes", execution.workspace_bytes);
}

StatusOr<Execution> Choose(const v1::Plan& plan, const v1::CudnnStep& step, CudnnHandle& handle,
                           Descriptors& made) {
  const std::lock_guard lock(handle.mutex);
  HONE_ASSIGN_OR_RETURN(const std::vector<void*> configs,
                        AdmittedConfigs(step, Graph(step, made).Build(handle.handle), made));
  StatusOr<Execution> execution = Ineligible("cuDNN has only {} suggestions", configs.size());
  for (size_t i = step.suggestion(); i < configs.size(); ++i) {
    execution = ExecutionOf(configs[i], handle.handle, plan.workspace_bytes(), made);
    if (execution.ok() || step.suggestion() != 0) break;
  }
  return execution;
}

}  // namespace

StatusOr<VendorCopy> FindCudnn() {
  HONE_RETURN_IF_ERROR(Dnn().status());
  return Dnn()->copy;
}

StatusOr<std::shared_ptr<CudnnHandle>> NewCudnnHandle() {
  HONE_RETURN_IF_ERROR(Dnn().status());
  auto handle = std::make_shared<CudnnHandle>();
  HONE_DNN(cudnnCreate, &handle->handle);
  return handle;
}

StatusOr<LoadedStep> LoadCudnn(const v1::Plan& plan, const v1::CudnnStep& step,
                               std::shared_ptr<CudnnHandle> handle) {
  HONE_RETURN_IF_ERROR(Dnn().status());
  const std::string& version = Dnn()->copy.version;
  if (!step.version().empty() && step.version() != version)
    return Ineligible("the plan is for cuDNN {}, and this process has {}", step.version(), version);
  auto made = std::make_shared<Descriptors>();
  HONE_ASSIGN_OR_RETURN(const Execution execution, Choose(plan, step, *handle, *made));

  std::vector<int64_t> slots = {step.x().slot(), step.w().slot(), step.y().slot()};
  if (step.has_bias()) slots.push_back(step.bias().slot());
  const auto run = [made, execution, slots, handle = std::move(handle),
                    workspace_slot = plan.alignments_size()](Buffers buffers, Stream stream) {
    std::vector<void*> addresses(slots.size());
    std::ranges::transform(slots, addresses.begin(), [&](int64_t slot) { return buffers[slot]; });
    Descriptors bound;
    void* const pack = bound.Make(
        CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
        {{CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, slots},
         {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses},
         {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, buffers[workspace_slot]}});
    HONE_RETURN_IF_ERROR(bound.TakeStatus());
    const std::lock_guard lock(handle->mutex);
    HONE_DNN(cudnnSetStream, handle->handle, static_cast<cudaStream_t>(stream));
    HONE_DNN(cudnnBackendExecute, handle->handle, execution.plan, pack);
    return OkStatus();
  };
  return LoadedStep{run, execution.workspace_bytes};
}

}  // namespace hone::kernels
