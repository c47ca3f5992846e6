#pragma once

#include "tuning/family/proxy.h"
#include "tuning/measure/measurer.h"

namespace hone {

// Measures a large problem's strategies on its proxy, and scales their times up to the whole.
class ProxyMeasurer final : public Measurer {
 public:
  // `measurer` is for the proxy's instance. Both arguments must outlive this.
  ProxyMeasurer(const Proxy& proxy, Measurer& measurer) : proxy_(proxy), measurer_(measurer) {}

  void Prepare(std::span<const v1::Strategy> strategies) override { measurer_.Prepare(strategies); }
  bool IsReady(const v1::Strategy& strategy) const override { return measurer_.IsReady(strategy); }
  StatusOr<std::vector<v1::Trial>> Measure(const Round& round) override;
  double LimitUs() const override { return proxy_.growth() * measurer_.LimitUs(); }

 private:
  const Proxy& proxy_;
  Measurer& measurer_;
};

}  // namespace hone
