#include "client/cpp/client.h"

#include "kernels/launch/gpus.h"
#include "tuning/text.h"

namespace hone {
namespace {

// A default stands in while a tune goes on; after this long the daemon is asked again.
constexpr std::chrono::seconds kStandInLife(1);

// Only equal within this process, which is all that it needs to be.
std::string CacheKey(uint64_t context, const v1::Problem& problem, const ResolveOptions& options) {
  std::string key =
      fmt::format("{} {} {} ", context, options.max_workspace_bytes.value_or(INT64_MAX),
                  options.vendor_libraries);
  if (problem.attributes().empty()) {
    problem.AppendToString(&key);
  } else {  // A map's bytes come in no fixed order.
    v1::Problem rest = problem;
    rest.clear_attributes();
    key += PairsText(problem.attributes()) + '\n' + rest.SerializeAsString();
  }
  return key;
}

}  // namespace

StatusOr<std::unique_ptr<Client>> Client::Connect() {
  HONE_ASSIGN_OR_RETURN(const Config config, LoadConfig());
  return Connect(config);
}

StatusOr<std::unique_ptr<Client>> Client::Connect(const Config& config, size_t max_plans) {
  HONE_ASSIGN_OR_RETURN(Connection connection, Connection::Open(config));
  return std::unique_ptr<Client>(new Client(std::move(connection), config.level, max_plans));
}

StatusOr<std::shared_ptr<const Plan>> Client::Resolve(const v1::Problem& problem,
                                                      const ResolveOptions& options) {
  HONE_ASSIGN_OR_RETURN(const uint64_t context, CurrentContextId());
  std::string key = CacheKey(context, problem, options);
  std::shared_ptr<const Plan> stand_in;
  {
    const std::lock_guard lock(mutex_);
    if (const Kept* kept = plans_.Find(key)) {
      if (kept->until == Clock::time_point::max()) return kept->plan;
      if (options.on_miss == v1::ON_MISS_BACKGROUND) stand_in = kept->plan;
      if (stand_in && Clock::now() < kept->until) return stand_in;
    }
  }

  StatusOr<std::shared_ptr<const Plan>> plan = Fetch(problem, options);
  if (!plan.ok() && stand_in) plan = stand_in;
  if (!plan.ok()) return plan;
  const bool temporary =
      (*plan)->answer().source() == v1::SOURCE_DEFAULT && options.on_miss == v1::ON_MISS_BACKGROUND;
  const std::lock_guard lock(mutex_);
  plans_.Put(std::move(key),
             {*plan, temporary ? Clock::now() + kStandInLife : Clock::time_point::max()});
  return plan;
}

StatusOr<Executed> Client::Execute(const v1::Problem& problem,
                                   std::span<const std::string_view> inputs,
                                   const v1::DeviceSelector& device) const {
  v1::ResolveRequest request;
  *request.mutable_query()->mutable_problem() = problem;
  *request.mutable_query()->mutable_device() = device;
  request.mutable_query()->set_level(level_);
  return connection_.Execute(request, inputs);
}

StatusOr<std::shared_ptr<const Plan>> Client::Fetch(const v1::Problem& problem,
                                                    const ResolveOptions& options) const {
  v1::ResolveRequest request;
  request.set_on_miss(options.on_miss);
  v1::Query& query = *request.mutable_query();
  *query.mutable_problem() = problem;
  query.set_level(level_);
  query.mutable_device()->set_kind(v1::DEVICE_KIND_GPU);
  HONE_ASSIGN_OR_RETURN(*query.mutable_device()->mutable_uuid(), CurrentGpu());
  v1::Constraints& constraints = *query.mutable_constraints();
  *constraints.mutable_libraries() = options.vendor_libraries ? VendorLibraries() : v1::Libraries();
  if (options.max_workspace_bytes)
    constraints.set_max_workspace_bytes(*options.max_workspace_bytes);

  const auto fetch = [this](const std::string& hash) { return connection_.GetModule(hash); };
  for (size_t attempt = 1;; ++attempt) {
    HONE_ASSIGN_OR_RETURN(v1::Answer answer, connection_.Resolve(request));
    StatusOr<Launcher> launcher = loader_.Load(answer.plan(), fetch);
    if (launcher.ok()) return std::make_shared<const Plan>(std::move(answer), *std::move(launcher));
    // The daemon has found a module damaged, and compiles it anew when it is asked again.
    if (!absl::IsNotFound(launcher.status()) ||
        std::cmp_greater(attempt, answer.plan().steps_size()))
      return launcher.status();
  }
}

}  // namespace hone
