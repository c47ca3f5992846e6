#include "tests/support/matmul.h"

#include <random>

#include "kernels/device/element.h"
#include "tuning/family/plan.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

std::string SmallIntegers(const v1::Tensor& tensor, unsigned seed) {
  std::minstd_rand random(seed);
  std::string bytes;
  WithElement(tensor.dtype(), [&](auto element) {
    while (std::ssize(bytes) < SpanBytes(tensor)) {
      Narrow(static_cast<Accumulator<decltype(element)>>(random() % 5) - 2, element);
      bytes.append(reinterpret_cast<const char*>(&element), sizeof element);
    }
  });
  return bytes;
}

template <typename Element>
auto At(std::string_view bytes, const v1::Tensor& tensor, int64_t row, int64_t column) {
  return Widen(ValueOf<Element>(
      &bytes[(row * tensor.strides(0) + column * tensor.strides(1)) * sizeof(Element)]));
}

}  // namespace

Matmul::Matmul(const v1::Tensor& a, const v1::Tensor& b, const v1::Tensor& c) {
  problem_.set_operation("matmul");
  a_ = SmallIntegers(*problem_.add_inputs() = Value(Canonical(a)), 1);
  b_ = SmallIntegers(*problem_.add_inputs() = Value(Canonical(b)), 2);
  *problem_.add_outputs() = Value(Canonical(c));
}

int64_t Matmul::CountWrong(std::string_view output) const {
  const v1::Tensor& a = problem_.inputs(0);
  const v1::Tensor& b = problem_.inputs(1);
  const v1::Tensor& c = problem_.outputs(0);
  REQUIRE(std::ssize(output) == SpanBytes(c));
  return WithElement(c.dtype(), [&]<typename Element>(Element rounded) {
    int64_t wrong = 0;
    for (int64_t i = 0; i < c.shape(0); ++i) {
      for (int64_t j = 0; j < c.shape(1); ++j) {
        Accumulator<Element> sum = 0;
        for (int64_t k = 0; k < a.shape(1); ++k)
          sum += At<Element>(a_, a, i, k) * At<Element>(b_, b, k, j);
        Narrow(sum, rounded);
        if (At<Element>(output, c, i, j) != Widen(rounded)) ++wrong;
      }
    }
    return wrong;
  });
}

std::string FailuresOfTune(const Daemon& daemon, const v1::Query& query) {
  v1::TuneRequest request;
  *request.mutable_query() = query;
  // The likely strategies come first. A GPU's others would take thousands of compiles.
  if (query.device().kind() == v1::DEVICE_KIND_GPU) {
    request.set_search(v1::SEARCH_EXHAUSTIVE);
    request.set_budget_evaluations(350);
  }
  REQUIRE_OK(daemon->Tune(request));
  const v1::ExplainResponse explained = Value(daemon->Explain(query));
  std::string failures;
  for (const v1::Trial& trial : explained.trials()) {
    if (!trial.has_failure() || trial.failure().kind() == v1::FAILURE_KIND_INELIGIBLE) continue;
    failures += fmt::format("{}: {}: {}\n", explained.label(), StrategyText(trial.strategy()),
                            OutcomeText(trial));
  }
  UNSCOPED_INFO(failures);
  return failures;
}

}  // namespace hone::test
