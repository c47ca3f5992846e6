#include "client/routing/contest.h"

#include <algorithm>

#include "base/numbers.h"
#include "client/cpp/transport/pending_call.h"
#include "tuning/live/contest.h"
#include "tuning/measure/measurer.h"

namespace hone::routing {
namespace {

Status AddSample(v1::Trial& trial, LibraryCall& call, const Kernels& kernels,
                 kernels::Gauges& gauges) {
  Status ran;
  Seconds on_host{};
  const auto run = [&] {
    const Clock::time_point start = Clock::now();
    try {
      if (trial.strategy().name() == kRivalName) {
        call.RunRival();
      } else {
        ran = kernels.Run(call);
      }
    } catch (const std::exception& error) {  // It must not unwind a call to the daemon.
      ran = absl::AbortedError(error.what());
    }
    on_host = Clock::now() - start;
  };
  HONE_ASSIGN_OR_RETURN(const double device_us, gauges.TimeUs(run, true));
  trial.add_samples_us(call.counts_host ? std::max(device_us, 1e6 * on_host.count()) : device_us);
  return ran;
}

}  // namespace

Status HoldContest(v1::Offer offer, LibraryCall& call, const Kernels& kernels,
                   const Connection& connection, kernels::StreamGaugeMaker& gauge_maker) {
  // Whatever is slow the first time, or may wait for another rank, comes before the lease.
  call.RunRival();
  HONE_RETURN_IF_ERROR(kernels.Run(call));
  HONE_ASSIGN_OR_RETURN(
      const std::unique_ptr<kernels::Gauges> gauges,
      call.gpu < 0
          ? kernels::NewHostGauges()
          : gauge_maker.Make(call.stream(), std::bind_front(&LibraryCall::Allocate, &call)));
  if (!gauges->can_flush())
    return absl::ResourceExhaustedError("there was no memory to time Hone's");
  HONE_RETURN_IF_ERROR(gauges->Wait());

  for (const char* name : {kRivalName, kHoneName}) offer.add_candidates()->set_name(name);
  offer.set_brief(true);
  offer.mutable_query()->set_level(v1::LEVEL_MINIMAL);
  const auto measure = [&](const v1::Assignment& assignment,
                           const Connection::Clear& clear) -> StatusOr<v1::Report> {
    // This takes the device's turn. On the host, the daemon needs that to run Hone's kernel.
    if (call.gpu >= 0) HONE_RETURN_IF_ERROR(clear(assignment.strategies(0)).status());
    v1::Report report;
    std::vector<v1::Trial*> trials;
    for (const v1::Strategy& strategy : assignment.strategies())
      *trials.emplace_back(report.add_trials())->mutable_strategy() = strategy;
    const Round round{
        .strategies = {}, .samples = assignment.samples(), .cutoff = assignment.cutoff_us()};
    const Status failure = TakePasses(trials, round, [&](const std::vector<v1::Trial*>& rivals) {
      for (v1::Trial* trial : rivals)
        HONE_RETURN_IF_ERROR(AddSample(*trial, call, kernels, *gauges));
      return OkStatus();
    });
    if (!failure.ok()) return absl::CancelledError(failure.message());
    return report;
  };
  const internal::PendingCall pending;
  return connection.Choose(offer, measure).status();
}

}  // namespace hone::routing
