#include "kernels/product/cpu/plain.h"

#include <algorithm>
#include <array>

#include "kernels/device/coding.h"
#include "kernels/device/groups.h"
#include "kernels/product/cpu/finish.h"
#include "kernels/product/grouping.h"

namespace hone::kernels::product {
namespace {

constexpr i64 kPlainSide = 64;  // Of a tile, along all three axes.

struct PlainCall {
  CpuTeam team;
  i64 batch, depth;
  int a_dtype, b_dtype;
};

// Some of A's rows, and their matrix of B.
struct Band {
  i64 batch, top, rows;
};

using Square = std::array<std::array<float, kPlainSide>, kPlainSide>;

std::vector<Band> BandsOf(const Groups& groups, i64 batches, i64 rows) {
  std::vector<Band> bands;
  for (i64 batch = 0, begin = 0; batch < batches; ++batch) {
    const i64 end =
        groups.count == 0 ? rows : std::max<i64>(begin, groups.End(static_cast<int>(batch)));
    for (i64 top = begin; top < end; top += kPlainSide)
      bands.push_back({batch, top, std::min(kPlainSide, end - top)});
    if (groups.count > 0) begin = end;
  }
  return bands;
}

// By k, and then by line.
void Decode(const CodedMatrix& factor, int dtype, const Band& lines, i64 first, i64 depth,
            Square& to) {
  WithElement(dtype, [&]<typename Element>(Element) {
    for (i64 line = 0; line < lines.rows; ++line) {
      for (i64 k = 0; k < depth; ++k)
        to[k][line] = factor.Decode<Element>(lines.batch, lines.top + line, first + k);
    }
  });
}

}  // namespace

Guesses PlainGuesses(const Job& job, const v1::Environment& cpu) {
  const Shape& s = job.product.shape;
  const double tiles = PlannedTiles(job.product, kPlainSide, kPlainSide, 1).size;
  return TeamGuesses(cpu, 20 * tiles * static_cast<double>(kPlainSide * s.k), false);
}

Status AddPlain(v1::Plan& plan, const Job& job, const v1::Environment& cpu,
                const v1::Strategy& strategy) {
  HONE_ASSIGN_OR_RETURN(const CpuTeam team, CpuTeam::Of(strategy, cpu));
  const Product& product = job.product;
  const PlainCall call{team, product.shape.batch, product.shape.k, product.a_type(),
                       product.b_type()};
  AddHostCall(
      plan, job.family + "_plain",
      {ScalarArgument(call), FactorArgument(product), FactorArgument(Transposed(product)),
       GroupsArgument(product), DestinationArgument(product), ScalarArgument(FormulaOf(product))});
  return OkStatus();
}

void RunPlain(std::span<void* const> arguments) {
  const auto call = ValueOf<PlainCall>(arguments[0]);
  const auto a = ValueOf<CodedMatrix>(arguments[1]);
  const auto b = ValueOf<CodedMatrix>(arguments[2]);
  const auto to = ValueOf<Destination>(arguments[4]);
  const auto formula = ValueOf<Formula>(arguments[5]);
  const std::vector<Band> bands = BandsOf(ValueOf<Groups>(arguments[3]), call.batch, to.rows);
  const i64 across = CeilDiv(to.columns, kPlainSide);
  call.team.Share(std::ssize(bands) * across, [&](int64_t, int64_t begin, int64_t end) {
    Square of_a{};
    Square of_b{};
    for (i64 tile = begin; tile < end; ++tile) {
      const Band& rows = bands[tile / across];
      const i64 left = tile % across * kPlainSide;
      const Band columns{rows.batch, left, std::min(kPlainSide, to.columns - left)};
      Square sums{};
      for (i64 first = 0; first < call.depth; first += kPlainSide) {
        const i64 depth = std::min(kPlainSide, call.depth - first);
        Decode(a, call.a_dtype, rows, first, depth, of_a);
        Decode(b, call.b_dtype, columns, first, depth, of_b);
        for (i64 i = 0; i < rows.rows; ++i) {
          for (i64 k = 0; k < depth; ++k) {
            for (i64 j = 0; j < kPlainSide; ++j) sums[i][j] += of_a[k][i] * of_b[k][j];
          }
        }
      }
      const View<float> view{sums[0].data(), rows.rows, columns.rows, kPlainSide, 1};
      WriteBlock(formula, to, {view, rows.batch, rows.top, left});
    }
  });
}

}  // namespace hone::kernels::product
