#include "kernels/launch/cublaslt.h"

#include <cublasLt.h>

#include <array>
#include <cmath>
#include <memory>

#include "base/shared_library.h"

// clang-format off
#define HONE_CUBLASLT_FUNCTIONS(X)                                                                 \
  X(cublasLtCreate) X(cublasLtGetStatusString) X(cublasLtGetVersion) X(cublasLtMatmul)             \
  X(cublasLtMatmulAlgoGetHeuristic) X(cublasLtMatmulDescInit_internal)                             \
  X(cublasLtMatmulDescSetAttribute) X(cublasLtMatmulPreferenceInit_internal)                       \
  X(cublasLtMatmulPreferenceSetAttribute) X(cublasLtMatrixLayoutInit_internal)                     \
  X(cublasLtMatrixLayoutSetAttribute)
// clang-format on

#define HONE_LT(function, ...) \
  HONE_RETURN_IF_ERROR(LtStatus(Lt()->function(__VA_ARGS__), #function))

namespace hone::kernels {
namespace {

constexpr int kSuggestions = 8;

struct Library {
  HONE_CUBLASLT_FUNCTIONS(HONE_DECLARE_FUNCTION)
  VendorCopy copy;
};

StatusOr<Library> LoadLibrary() {
  Library table;
  const auto bind = [&](const SharedLibrary& library) -> StatusOr<VendorCopy> {
    HONE_CUBLASLT_FUNCTIONS(HONE_BIND_FUNCTION)
    const std::string version = VendorVersionText(table.cublasLtGetVersion());
    return VendorCopy{"the cuBLASLt in " + library.folder().string(), version,
                      CudaVersion::Parse(version)};
  };
  HONE_ASSIGN_OR_RETURN(table.copy,
                        OpenVendorLibrary({"libcublasLt.so.13", "libcublasLt.so.12"}, bind));
  return table;
}

const StatusOr<Library>& Lt() {
  static const auto* const kLibrary = new StatusOr<Library>(LoadLibrary());
  return *kLibrary;
}

Status LtStatus(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return OkStatus();
  Code code = Code::kInternal;
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) code = Code::kUnimplemented;
  if (status == CUBLAS_STATUS_ALLOC_FAILED) code = Code::kResourceExhausted;
  return Error(code, "{}: {}", call, Lt()->cublasLtGetStatusString(status));
}

cudaDataType TypeOf(v1::DType dtype) {
  switch (dtype) {
    case v1::DTYPE_F16: return CUDA_R_16F;
    case v1::DTYPE_BF16: return CUDA_R_16BF;
    case v1::DTYPE_F64: return CUDA_R_64F;
    case v1::DTYPE_I8: return CUDA_R_8I;
    case v1::DTYPE_I32: return CUDA_R_32I;
    case v1::DTYPE_F8E4M3: return CUDA_R_8F_E4M3;
    case v1::DTYPE_F8E5M2: return CUDA_R_8F_E5M2;
    default: return CUDA_R_32F;
  }
}

// The type of the sums, which is also that of alpha and beta.
std::pair<cublasComputeType_t, cudaDataType> SumsOf(const v1::CublasLtStep& step) {
  if (step.d().dtype() == v1::DTYPE_F64) return {CUBLAS_COMPUTE_64F, CUDA_R_64F};
  if (step.d().dtype() == v1::DTYPE_I32) return {CUBLAS_COMPUTE_32I, CUDA_R_32I};
  return {step.tf32() ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F};
}

cublasLtEpilogue_t EpilogueOf(const v1::CublasLtStep& step) {
  const bool bias = step.has_bias_slot();
  if (step.relu()) return bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  if (step.gelu()) return bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  return bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

// Alpha or beta, in each type that sums can have.
struct Factor {
  explicit Factor(double value)
      : f64(value), f32(static_cast<float>(value)), i32(static_cast<int32_t>(std::lround(value))) {}

  const void* As(cudaDataType type) const {
    if (type == CUDA_R_64F) return &f64;
    return type == CUDA_R_32F ? static_cast<const void*>(&f32) : &i32;
  }

  double f64;
  float f32;
  int32_t i32;
};

template <typename Value>
Status Set(cublasLtMatmulDescOpaque_t& operation, cublasLtMatmulDescAttributes_t attribute,
           const Value& value) {
  HONE_LT(cublasLtMatmulDescSetAttribute, &operation, attribute, static_cast<const void*>(&value),
          sizeof value);
  return OkStatus();
}

// One product's descriptors, held by value so that there is nothing to free.
class Product {
 public:
  Status Describe(const v1::CublasLtStep& step) {
    step_ = step;
    const auto [sums, factors] = SumsOf(step);
    factors_ = factors;
    HONE_LT(cublasLtMatmulDescInit_internal, &operation_, sizeof operation_, sums, factors);
    for (const auto& [attribute, matrix] : {std::pair(CUBLASLT_MATMUL_DESC_TRANSA, &step.a()),
                                            std::pair(CUBLASLT_MATMUL_DESC_TRANSB, &step.b())}) {
      HONE_RETURN_IF_ERROR(
          Set(operation_, attribute, matrix->transposed() ? CUBLAS_OP_T : CUBLAS_OP_N));
    }
    HONE_RETURN_IF_ERROR(Set(operation_, CUBLASLT_MATMUL_DESC_EPILOGUE, EpilogueOf(step)));
    HONE_RETURN_IF_ERROR(DescribeMatrix(step, step.a(), a_));
    HONE_RETURN_IF_ERROR(DescribeMatrix(step, step.b(), b_));
    HONE_RETURN_IF_ERROR(DescribeMatrix(step, step.has_c() ? step.c() : step.d(), c_));
    return DescribeMatrix(step, step.d(), d_);
  }

  Status Choose(cublasLtHandle_t handle, const v1::CublasLtStep& step, size_t workspace_bytes) {
    cublasLtMatmulPreferenceOpaque_t preference;
    HONE_LT(cublasLtMatmulPreferenceInit_internal, &preference, sizeof preference);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      HONE_LT(cublasLtMatmulPreferenceSetAttribute, &preference, attribute, &value, sizeof value);
      return OkStatus();
    };
    HONE_RETURN_IF_ERROR(prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes));
    // The other schemes round partial sums to the output's type.
    HONE_RETURN_IF_ERROR(
        prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));
    HONE_RETURN_IF_ERROR(prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, step.a().alignment()));
    HONE_RETURN_IF_ERROR(prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, step.b().alignment()));
    HONE_RETURN_IF_ERROR(prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
                                (step.has_c() ? step.c() : step.d()).alignment()));
    HONE_RETURN_IF_ERROR(prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, step.d().alignment()));

    // Asking for one gives the choice that every other user of the library gets.
    std::array<cublasLtMatmulHeuristicResult_t, kSuggestions> suggestions{};
    int count = 0;
    HONE_LT(cublasLtMatmulAlgoGetHeuristic, handle, &operation_, &a_.layout, &b_.layout, &c_.layout,
            &d_.layout, &preference, step.suggestion() == 0 ? 1 : kSuggestions, suggestions.data(),
            &count);
    if (step.suggestion() < 0 || step.suggestion() >= count) {
      return Ineligible("cuBLASLt has only {} suggestions", count);
    }
    handle_ = handle;
    algorithm_ = suggestions[step.suggestion()].algo;
    workspace_bytes_ = suggestions[step.suggestion()].workspaceSize;
    return OkStatus();
  }

  Status Run(Buffers buffers, int workspace_slot, Stream stream) {
    cublasLtMatmulDescOpaque_t operation = operation_;  // Other threads launch on other buffers.
    for (const auto& [present, attribute, slot] :
         {std::tuple(step_.has_bias_slot(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, step_.bias_slot()),
          {step_.has_scale_a_slot(), CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, step_.scale_a_slot()},
          {step_.has_scale_b_slot(), CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, step_.scale_b_slot()}}) {
      if (present) HONE_RETURN_IF_ERROR(Set(operation, attribute, buffers[slot]));
    }
    const Factor alpha(step_.has_alpha_slot() ? ValueOf<double>(buffers[step_.alpha_slot()]) : 1);
    const Factor beta(step_.has_beta_slot() ? ValueOf<double>(buffers[step_.beta_slot()]) : 0);
    HONE_LT(cublasLtMatmul, handle_, &operation, alpha.As(factors_), buffers[a_.slot], &a_.layout,
            buffers[b_.slot], &b_.layout, beta.As(factors_), buffers[c_.slot], &c_.layout,
            buffers[d_.slot], &d_.layout, &algorithm_, buffers[workspace_slot], workspace_bytes_,
            static_cast<cudaStream_t>(stream));
    return OkStatus();
  }

  size_t workspace_bytes() const { return workspace_bytes_; }

 private:
  struct Matrix {
    int slot = 0;
    cublasLtMatrixLayoutOpaque_t layout{};
  };

  static Status DescribeMatrix(const v1::CublasLtStep& step, const v1::CublasLtStep::Matrix& from,
                               Matrix& to) {
    const int32_t batch = step.batch();
    const int64_t stride = from.batch_stride();
    to.slot = from.slot();
    HONE_LT(cublasLtMatrixLayoutInit_internal, &to.layout, sizeof to.layout, TypeOf(from.dtype()),
            from.rows(), from.columns(), from.leading_dimension());
    HONE_LT(cublasLtMatrixLayoutSetAttribute, &to.layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
            &batch, sizeof batch);
    HONE_LT(cublasLtMatrixLayoutSetAttribute, &to.layout,
            CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride, sizeof stride);
    return OkStatus();
  }

  v1::CublasLtStep step_;
  cublasLtHandle_t handle_ = nullptr;
  cublasLtMatmulDescOpaque_t operation_{};
  cublasLtMatmulAlgo_t algorithm_{};
  Matrix a_, b_, c_, d_;
  size_t workspace_bytes_ = 0;
  cudaDataType factors_ = CUDA_R_32F;
};

}  // namespace

StatusOr<VendorCopy> FindCublasLt() {
  HONE_RETURN_IF_ERROR(Lt().status());
  return Lt()->copy;
}

StatusOr<cublasLtContext*> NewCublasLtHandle() {
  HONE_RETURN_IF_ERROR(Lt().status());
  cublasLtHandle_t handle = nullptr;
  HONE_LT(cublasLtCreate, &handle);
  return handle;
}

StatusOr<LoadedStep> LoadCublasLt(const v1::Plan& plan, const v1::CublasLtStep& step,
                                  cublasLtContext* handle) {
  HONE_RETURN_IF_ERROR(Lt().status());
  const std::string& version = Lt()->copy.version;
  if (!step.version().empty() && step.version() != version) {
    return Ineligible("the plan is for cuBLASLt {}, and this process has {}", step.version(),
                      version);
  }
  auto product = std::make_shared<Product>();
  HONE_RETURN_IF_ERROR(product->Describe(step));
  HONE_RETURN_IF_ERROR(product->Choose(handle, step, plan.workspace_bytes()));
  const auto run = [product, workspace_slot = plan.alignments_size()](Buffers buffers,
                                                                      Stream stream) {
    return product->Run(buffers, workspace_slot, stream);
  };
  return LoadedStep{run, product->workspace_bytes()};
}

}  // namespace hone::kernels
