#include <algorithm>
#include <numeric>

#include "kernels/families/experts/quantising.h"
#include "kernels/families/experts/strategies.h"
#include "kernels/product/cpu/plain.h"

namespace hone::kernels::experts {
namespace {

// The v1::DTypes of x, the indices and the shares.
struct RoutingTypes {
  int x, indices, shares;
};

}  // namespace

Guesses CpuGuesses(const Layer& layer, const v1::Environment& cpu, const Restriction&) {
  v1::Plan plan;
  return PlainGuesses(DownOf(layer, {plan, layer, layer.dtype(), true}), cpu);
}

Status AddCpuSteps(v1::Plan& plan, const Layer& layer, const v1::Environment& cpu,
                   const v1::Strategy& strategy) {
  const Workspace workspace(plan, layer, layer.dtype(), true);
  const v1::Argument routing = RoutingArgument(layer, workspace);
  const v1::Argument types = ScalarArgument(RoutingTypes{
      layer.dtype(), layer.problem.inputs(1).dtype(), layer.problem.inputs(2).dtype()});
  const auto quantise = [&](const Rows& from, const Rows& to) {
    if (layer.is_fp8())
      AddHostCall(plan, "experts_quantise", {QuantisingArgument(layer, from, to), types});
  };
  AddHostCall(plan, "experts_gather", {routing, types});
  quantise(workspace.outer, workspace.outer_in);
  for (const product::Job& job : UpOf(layer, workspace).jobs)
    HONE_RETURN_IF_ERROR(AddPlain(plan, job, cpu, strategy));
  quantise(workspace.inner, workspace.inner_in);
  HONE_RETURN_IF_ERROR(AddPlain(plan, DownOf(layer, workspace), cpu, strategy));
  AddHostCall(plan, "experts_combine", {routing, types});
  return OkStatus();
}

void GatherOnCpu(std::span<void* const> arguments) {
  const auto r = ValueOf<Routing>(arguments[0]);
  const auto types = ValueOf<RoutingTypes>(arguments[1]);
  const auto expert_of = [&](int pair) {
    return types.indices == v1::DTYPE_I64 ? r.ExpertOf<i64>(pair) : r.ExpertOf<int>(pair);
  };
  // Each end starts at its expert's first row.
  std::fill_n(r.ends, r.experts, 0);
  for (int pair = 0; pair < r.pairs(); ++pair) {
    if (const int expert = expert_of(pair); expert >= 0) ++r.ends[expert];
  }
  std::exclusive_scan(r.ends, r.ends + r.experts, r.ends, 0);
  WithFloat(types.x, [&]<typename Element>(Element) {
    for (int pair = 0; pair < r.pairs(); ++pair) {
      const int expert = expert_of(pair);
      const int place = r.places[pair] = expert < 0 ? -1 : r.ends[expert]++;
      for (int i = 0; place >= 0 && i < r.hidden; ++i)
        static_cast<Element*>(r.rows)[place * r.pitch + i] = r.x.At<Element>(0, pair / r.top, i);
    }
  });
}

void QuantiseOnCpu(std::span<void* const> arguments) {
  const auto q = ValueOf<Quantising>(arguments[0]);
  WithFloat(ValueOf<RoutingTypes>(arguments[1]).x, [&]<typename Element>(Element) {
    for (i64 block = 0; block < q.blocks; ++block) {
      const auto value = [&](int i) {
        return static_cast<float>(
            Widen(static_cast<const Element*>(q.from)[block * kBlockSide + i]));
      };
      u32 largest = 0;
      for (int i = 0; i < kBlockSide; ++i) largest = std::max(largest, MagnitudeBits(value(i)));
      const float scale = q.scales[block] = ScaleFor(largest);
      for (int i = 0; i < kBlockSide; ++i)
        q.values[block * kBlockSide + i] = NearestE4m3(value(i) / scale);
    }
  });
}

void CombineOnCpu(std::span<void* const> arguments) {
  const auto r = ValueOf<Routing>(arguments[0]);
  const auto types = ValueOf<RoutingTypes>(arguments[1]);
  const auto top = static_cast<int>(r.top.value);
  WithFloat(types.x, [&]<typename Element>(Element) {
    std::vector<Accumulator<Element>> sums;
    for (int token = 0; token < r.tokens; ++token) {
      sums.assign(r.hidden, 0);
      for (int choice = 0; choice < top; ++choice) {
        const int place = r.places[token * top + choice];
        const float share = WithFloat(types.shares, [&]<typename Share>(Share) {
          return static_cast<float>(Widen(r.shares.At<Share>(0, token, choice)));
        });
        for (int i = 0; place >= 0 && i < r.hidden; ++i)
          sums[i] += share * Widen(static_cast<const Element*>(r.rows)[place * r.pitch + i]);
      }
      for (int i = 0; i < r.hidden; ++i) Narrow(sums[i], r.output.At<Element>(0, token, i));
    }
  });
}

}  // namespace hone::kernels::experts
