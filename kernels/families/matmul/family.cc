#include "kernels/families/matmul/family.h"

#include <algorithm>

#include "embedded/matmul.h"
#include "kernels/families/matmul/cpu_kernel.h"
#include "kernels/families/matmul/describe.h"
#include "kernels/families/matmul/reference.h"
#include "kernels/families/matmul/strategies.h"

namespace hone::matmul {
namespace {

// How many of our own kernel's variants come before the library's lesser suggestions, which gain
// about 1% over its first.
constexpr std::ptrdiff_t kOwnFirst = 24;

Strategies GpuSpace(const Product& product, const v1::Environment& gpu) {
  // The simple kernel is last of our own: early only where Hopper's cannot run.
  Strategies space = HopperSpace(product, gpu);
  space.push_back(SimpleStrategy());
  const Strategies library = CublasLtSpace();
  space.insert(space.begin() + std::min(kOwnFirst, std::ssize(space)), library.begin() + 1,
               library.end());
  space.insert(space.begin(), library.front());
  return space;
}

class Matmul final : public Family {
 public:
  const FamilyCode& code() const override { return code_; }

  StatusOr<Description> Describe(const v1::Problem& request) const override {
    return matmul::Describe(request);
  }

  Strategies Space(const v1::Problem& problem, const v1::Environment& environment) const override {
    const Product product = WithRowMajorOutput(*ProductOf(problem));
    if (environment.kind() == v1::DEVICE_KIND_CPU) return CpuSpace(product, environment);
    return IsVoid(product.shape) ? Strategies{SimpleStrategy()} : GpuSpace(product, environment);
  }

  StatusOr<v1::Plan> Plan(const v1::Problem& problem, const v1::Environment& environment,
                          const v1::Strategy& strategy) const override {
    const Product product = WithRowMajorOutput(*ProductOf(problem));
    if (IsVoid(product.shape)) return v1::Plan();
    if (environment.kind() == v1::DEVICE_KIND_CPU) return PlanCpu(product, environment, strategy);
    if (strategy.name() == "hopper") return PlanHopper(product, environment, strategy);
    if (strategy.name() == "cublaslt") return PlanCublasLt(product, environment, strategy);
    if (strategy.name() == "simple") return PlanSimple(product);
    return Ineligible("matmul has no GPU strategy '{}'", strategy.name());
  }

  Reference MakeReference(const v1::Problem& problem,
                          const v1::Environment& environment) const override {
    return ReferenceFor(*ProductOf(problem), environment.kind());
  }

 private:
  static bool IsVoid(const Shape& s) { return s.batch == 0 || s.m == 0 || s.n == 0; }

  FamilyCode code_{
      .operation = "matmul",
      .checksum = embedded::kChecksum,
      .sources = embedded::Sources(),
      .host_functions = {{kCpuFunction, RunCpuKernel}, {kReferenceFunction, RunReference}}};
};

}  // namespace

std::unique_ptr<const Family> NewFamily() { return std::make_unique<Matmul>(); }

}  // namespace hone::matmul
