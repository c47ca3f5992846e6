#include <unistd.h>

#include <cmath>
#include <cstring>

#include "base/numbers.h"
#include "kernels/device/element.h"
#include "kernels/launch/gauges.h"

namespace hone::kernels {
namespace {

template <typename Element>
double ElementAt(const Buffer& buffer, int64_t offset) {
  Element element;
  std::memcpy(&element, static_cast<const char*>(buffer.data) + offset, sizeof element);
  if constexpr (std::is_integral_v<Element>) {
    return element;
  } else {
    return Widen(element);
  }
}

class HostGauges final : public Gauges {
 public:
  std::shared_ptr<char> AllocateOnGpu(int64_t) override { return nullptr; }

  Status Copy(void* to, const void* from, int64_t bytes) override {
    std::memcpy(to, from, bytes);
    return OkStatus();
  }

  StatusOr<Differences> Compare(const Buffer& actual, const Buffer& expected,
                                const Closeness& closeness) override {
    return CompareOnHost(actual, expected, closeness);
  }

  StatusOr<double> TimeUs(const std::function<void()>& run, bool cold) override {
    if (ballast_.empty())
      ballast_.assign(2 * std::max(sysconf(_SC_LEVEL2_CACHE_SIZE), 1L << 20), 1);
    const volatile char* const bytes = ballast_.data();
    for (size_t i = 0; cold && i < ballast_.size(); i += 64) static_cast<void>(char{bytes[i]});
    const Clock::time_point start = Clock::now();
    run();
    return Seconds(Clock::now() - start).count() * 1e6;
  }

  bool can_flush() const override { return true; }
  Status Wait() override { return OkStatus(); }

 private:
  std::vector<char> ballast_;  // A check alone needs none.
};

}  // namespace

Differences CompareOnHost(const Buffer& actual, const Buffer& expected,
                          const Closeness& closeness) {
  Differences found;
  const auto compare = [&]<typename Element>(Element) {
    for (int64_t offset = 0; offset < actual.bytes; offset += sizeof(Element)) {
      const double got = ElementAt<Element>(actual, offset);
      const double wanted = ElementAt<Element>(expected, offset);
      const double gap = std::abs(got - wanted);
      if (std::abs(wanted) < 1e30) found.magnitudes += std::abs(wanted);
      if (got == wanted || (std::isnan(got) && std::isnan(wanted)) ||
          gap < closeness.absolute + closeness.relative * std::abs(wanted))
        continue;
      ++found.faults;
      found.worst = std::fmax(found.worst, gap);
    }
  };
  if (actual.dtype != v1::DTYPE_UNSPECIFIED) {
    WithElement(actual.dtype, compare);
  } else if (std::memcmp(actual.data, expected.data, actual.bytes) != 0) {
    compare(uint8_t{});
  }
  return found;
}

std::unique_ptr<Gauges> NewHostGauges() { return std::make_unique<HostGauges>(); }

}  // namespace hone::kernels
