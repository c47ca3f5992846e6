// Fits the main loops' cost models to the trials in a bundle, and prints each constant's place in
// the source with its new value. It needs no GPU. docs/developing.md says how to record the bundle.
#include "bench/cost_fit.h"

namespace hone::bench {
namespace {

Status Report(const char* path) {
  HONE_ASSIGN_OR_RETURN(const std::string bundle, ReadFile(path));
  std::vector<v1::Entry> entries;
  HONE_RETURN_IF_ERROR(ReadBundle(bundle, [&](Parcel parcel) {
    entries.push_back(std::move(parcel.entry));
    return OkStatus();
  }));
  HONE_ASSIGN_OR_RETURN(const CostFit fit, FitCosts(entries));
  std::map<std::pair<std::string_view, size_t>, std::pair<double, double>> by_place;
  for (const auto& [constant, value] : fit.constants)
    by_place[{constant->where.file_name(), constant->where.line()}] = {constant->value, value};
  for (const auto& [place, values] : by_place)
    fmt::print("{}:{}: {:.3g} -> {:.3g}\n", place.first, place.second, values.first, values.second);
  fmt::print("{} timings; the typical error goes from {:.1f}% to {:.1f}%\n", fit.timings,
             100 * fit.error_before, 100 * fit.error_after);
  return OkStatus();
}

}  // namespace
}  // namespace hone::bench

int main(int argc, char** argv) {
  const hone::Status status =
      argc == 2 ? hone::bench::Report(argv[1]) : hone::BadInput("usage: fit_costs BUNDLE");
  if (!status.ok()) fmt::print(stderr, "{}\n", hone::MessageOf(status));
  return status.ok() ? 0 : 1;
}
