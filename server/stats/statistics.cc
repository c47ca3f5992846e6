#include "server/stats/statistics.h"

#include "tuning/family/offer.h"

namespace hone::server {
namespace {

constexpr size_t kMaxRows = 1024;

const char* FamilyOf(const FamilyCode& code) {
  if (code.measured_by == kMeasuredByClient) return "client";
  return code.submission ? "source" : "builtin";
}

double Ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

}  // namespace

Statistics::Sums& Statistics::Sums::operator+=(const Sums& more) {
  for (const auto count : {&Sums::hits, &Sums::misses, &Sums::timed, &Sums::tunes})
    this->*count += more.*count;
  for (const auto sum : {&Sums::time_us, &Sums::bytes, &Sums::operations, &Sums::limit_us,
                         &Sums::limited_us, &Sums::default_us, &Sums::compared_us,
                         &Sums::tune_seconds, &Sums::saved_seconds, &Sums::gained_seconds})
    this->*sum += more.*sum;
  return *this;
}

Statistics::Sums Statistics::Of(const v1::Answer& answer, const v1::Verdict& verdict, bool spared) {
  if (answer.key() != verdict.key().id()) return {};
  return {.timed = 1,
          .time_us = answer.time_us(),
          .bytes = verdict.roofline().bytes(),
          .operations = verdict.roofline().operations(),
          .limit_us = verdict.limit_us(),
          .limited_us = verdict.limit_us() > 0 ? answer.time_us() : 0,
          .default_us = verdict.default_time_us(),
          .compared_us = verdict.default_time_us() > 0 ? answer.time_us() : 0,
          .saved_seconds = spared ? verdict.tune_seconds() : 0};
}

Statistics::Sums& Statistics::RowOf(const ProblemInstance& instance) {
  std::tuple<std::string_view, std::string_view, std::string_view> name(
      instance.problem().operation(), instance.environment().model(), FamilyOf(instance.code()));
  if (const auto row = rows_.find(name); row != rows_.end()) return row->second;
  if (rows_.size() >= kMaxRows && std::get<2>(name) != "builtin") std::get<0>(name) = "(other)";
  return rows_[Name(name)];
}

Statistics::Entry Statistics::Prepare(const ProblemInstance& instance, const Sums& sums) {
  const std::lock_guard lock(mutex_);
  return {&RowOf(instance), sums};
}

void Statistics::Add(const ProblemInstance& instance, const Sums& sums) {
  const std::lock_guard lock(mutex_);
  RowOf(instance) += sums;
}

void Statistics::Add(const Entry& entry) {
  const std::lock_guard lock(mutex_);
  *entry.row += entry.sums;
}

void Statistics::Describe(v1::GetStatsResponse& stats) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [name, sums] : rows_) {
    stats.set_tunes(stats.tunes() + sums.tunes);
    stats.set_hits(stats.hits() + sums.hits);
    stats.set_misses(stats.misses() + sums.misses);
    v1::OperationStats& row = *stats.add_operations();
    std::tie(*row.mutable_operation(), *row.mutable_device(), *row.mutable_family()) = name;
    row.set_hits(sums.hits);
    row.set_misses(sums.misses);
    row.set_mean_time_us(Ratio(sums.time_us, static_cast<double>(sums.timed)));
    row.set_bytes_per_second(1e6 * Ratio(sums.bytes, sums.time_us));
    row.set_operations_per_second(1e6 * Ratio(sums.operations, sums.time_us));
    row.set_percent_of_limit(100 * Ratio(sums.limit_us, sums.limited_us));
    row.set_gain(Ratio(sums.default_us, sums.compared_us));
    row.set_tunes(sums.tunes);
    row.set_tune_seconds(sums.tune_seconds);
    row.set_saved_seconds(sums.saved_seconds);
    row.set_gained_seconds(sums.gained_seconds);
  }
}

}  // namespace hone::server
