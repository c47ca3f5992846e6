#include "client/routing/daemon.h"

#include "kernels/launch/gpus.h"

namespace hone::routing {
namespace {

constexpr int kRestAfterFailure = 20;  // Times as long as the failure took.

}  // namespace

template <typename Ask>
auto Daemon::Asking(const Topic& topic, const Ask& ask) -> decltype(ask()) {
  const Clock::time_point start = Clock::now();
  std::unique_lock lock(mutex_);
  if (start < away_until_) return away_;
  lock.unlock();

  const kernels::GpuScope scope(topic.gpu);
  HONE_RETURN_IF_ERROR(scope.status());
  auto result = ask();
  if (absl::IsUnavailable(result.status()) || absl::IsDeadlineExceeded(result.status())) {
    lock.lock();
    away_ = result.status();
    away_until_ =
        Clock::now() + std::min<Clock::duration>(kRestAfterFailure * (Clock::now() - start),
                                                 std::chrono::minutes(1));
  }
  return result;
}

StatusOr<v1::RouteResponse> Daemon::Route(v1::RouteRequest request, const Topic& topic,
                                          bool starts) {
  return Asking(topic, [&]() -> StatusOr<v1::RouteResponse> {
    request.set_exact(topic.exact);
    for (const v1::Problem& problem : topic.problems) {
      HONE_ASSIGN_OR_RETURN(*request.add_queries(), QueryFor(problem, topic));
    }
    v1::Query& contest = *request.mutable_contest()->mutable_query();
    *contest.mutable_device() = request.queries(0).device();
    contest.set_frozen(request.queries(0).frozen());
    return connection_.Route(request, starts);
  });
}

Status Daemon::Tune(const Topic& topic) {
  for (const v1::Problem& problem : topic.problems) {
    const auto tune = [&]() -> StatusOr<v1::Answer> {
      v1::TuneRequest exactly;
      HONE_ASSIGN_OR_RETURN(*exactly.mutable_query(), QueryFor(problem, topic));
      if (topic.exact) return connection_.Tune(exactly);
      v1::ResolveRequest for_bucket;
      *for_bucket.mutable_query() = exactly.query();
      return connection_.Resolve(for_bucket);
    };
    HONE_RETURN_IF_ERROR(Asking(topic, tune).status());
  }
  return OkStatus();
}

StatusOr<KernelsPtr> Daemon::Fetch(const Topic& topic, v1::OnMiss on_miss) {
  return Asking(topic, [&]() -> StatusOr<KernelsPtr> {
    std::vector<Kernels::Part> parts;
    for (const v1::Problem& problem : topic.problems) {
      auto& [plan, request] = parts.emplace_back();
      request.set_on_miss(on_miss);
      HONE_ASSIGN_OR_RETURN(*request.mutable_query(), QueryFor(problem, topic));
      if (topic.gpu < 0) {
        HONE_ASSIGN_OR_RETURN(plan.answer, connection_.Resolve(request));
      } else {
        HONE_ASSIGN_OR_RETURN(plan, internal::FetchPlan(connection_, loader_, request));
      }
    }
    return std::make_shared<const Kernels>(std::move(parts), connection_);
  });
}

StatusOr<v1::Query> Daemon::QueryFor(const v1::Problem& problem, const Topic& topic) {
  v1::Query query = connection_.QueryFor(problem);
  // The job itself holds the bucket's verdict for this problem.
  if (topic.exact && !query.job().empty()) query.set_job(query.job() + " exact");
  query.mutable_device()->set_kind(topic.gpu < 0 ? v1::DEVICE_KIND_CPU : v1::DEVICE_KIND_GPU);
  if (topic.gpu < 0) return query;
  HONE_ASSIGN_OR_RETURN(*query.mutable_device()->mutable_uuid(), kernels::CurrentGpu());

  const std::lock_guard lock(mutex_);
  if (!libraries_) {
    libraries_ = kernels::LikelyLibraries();
    // That is what the rival calls, and it costs the host twice what Hone's own kernels do.
    libraries_->mutable_versions()->erase("cublaslt");
  }
  *query.mutable_constraints()->mutable_libraries() = *libraries_;
  return query;
}

}  // namespace hone::routing
