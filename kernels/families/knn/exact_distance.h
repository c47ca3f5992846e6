// The reference's distances, for the host and the GPU: each straight from its definition, in f64.
#pragma once

#include "kernels/families/knn/minkowski.h"
#include "kernels/families/knn/search.h"

namespace hone::kernels::knn {

// That of kDot is minus the product. `crew` shares the work: it has `first` and `step` for this
// thread's dimensions, and Sum and Largest, which combine the values of all.
template <typename Element, typename Crew>
double DefinedDistance(Metric m, const Search& search, i64 query, i64 vector, const Crew& crew) {
  const auto each = [&](const auto& visit) {
    for (i64 i = crew.first; i < search.ruler.dim; i += crew.step)
      visit(static_cast<double>(Widen(search.queries.At<Element>(query, i))),
            static_cast<double>(Widen(search.vectors.At<Element>(vector, i))));
  };
  const auto sum = [&](const auto& term) {
    double total = 0;
    each([&](double q, double x) { total += static_cast<double>(term(q, x)); });
    return crew.Sum(total);
  };
  const auto dim = static_cast<double>(search.ruler.dim);
  const double p = search.ruler.p;
  switch (m) {
    case Metric::kDot: return -sum([](double q, double x) { return q * x; });
    case Metric::kEuclidean: return sqrt(sum([](double q, double x) { return (q - x) * (q - x); }));
    case Metric::kManhattan: return sum([](double q, double x) { return fabs(q - x); });
    case Metric::kMinkowski: {
      const double powers = sum([&](double q, double x) { return pow(fabs(q - x), p); });
      if (!NeedsScaling(powers)) return pow(powers, 1 / p);
      return ScaledMinkowski(search.ruler, &search.queries.At<Element>(query, 0),
                             search.queries.stride, &search.vectors.At<Element>(vector, 0),
                             search.vectors.stride);
    }
    case Metric::kCanberra:
      return sum([](double q, double x) { return q == x ? 0 : fabs(q - x) / (fabs(q) + fabs(x)); });
    case Metric::kHamming: return sum([](double q, double x) { return q != x; }) / dim;
    case Metric::kChebyshev: {
      double largest = 0;
      each([&](double q, double x) { largest = fmax(largest, fabs(q - x)); });
      return crew.Largest(largest);
    }
    case Metric::kJaccard:
    case Metric::kDice: {
      const double one = sum([](double q, double x) { return (q != 0) != (x != 0); });
      const double both = sum([](double q, double x) { return q != 0 && x != 0; });
      return one == 0 ? 0 : one / (one + (m == Metric::kDice ? 2 : 1) * both);
    }
    default: break;
  }
  const bool centred = m == Metric::kPearson;
  const double q_mean = centred ? sum([](double q, double) { return q; }) / dim : 0;
  const double x_mean = centred ? sum([](double, double x) { return x; }) / dim : 0;
  double qq = 0;
  double xx = 0;
  double qx = 0;
  each([&](double q, double x) {
    qq += (q - q_mean) * (q - q_mean);
    xx += (x - x_mean) * (x - x_mean);
    qx += (q - q_mean) * (x - x_mean);
  });
  const double lengths = sqrt(crew.Sum(qq) * crew.Sum(xx));
  double cosine = crew.Sum(qx);
  cosine = lengths == 0 ? 0 : cosine / lengths;
  if (1 - fabs(cosine) < 0x1p-48)
    cosine = round(cosine);  // Else rounding would rank parallel vectors.
  return m == Metric::kAngular ? acos(cosine) / kPi : 1 - cosine;
}

// Into the row-major outputs of f64. An index of -1 is padding.
inline void WriteDefined(Metric m, const Search& search, i64 query, i64 place, i64 index,
                         double distance) {
  const i64 width = search.indices.data != nullptr ? search.k : search.vector_count;
  if (search.indices.data != nullptr)
    static_cast<double*>(search.indices.data)[query * width + place] = static_cast<double>(index);
  static_cast<double*>(search.distances.data)[query * width + place] =
      m == Metric::kDot ? -distance : distance;
}

}  // namespace hone::kernels::knn
