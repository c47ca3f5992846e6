#include "client/cpp/autotune/autotuner.h"

#include "base/files.h"

namespace hone {
namespace {

using internal::BoundCandidates;

constexpr size_t kKeptPicks = 16384;
constexpr const char* kSetAside =
    "set aside ";  // Begins the memo of a winner whose watch is tired.

// Whether it is the pick for this call's values too.
StatusOr<bool> Holds(const PickPtr& pick, const Contest& contest,
                     const std::function<Status(std::span<double>)>& agree) {
  if (!pick || !pick->watch) return pick != nullptr;
  return pick->watch->Look(contest.tensors, contest.stream, agree);
}

}  // namespace

Autotuner::Autotuner(Config config, StatusOr<Connection> connection, Warn warn)
    : config_(std::move(config)),
      connection_(std::move(connection)),
      warn_(std::move(warn)),
      command_line_(ReadFile("/proc/self/cmdline").value_or("")),
      picks_(kKeptPicks),
      checks_(kKeptPicks) {
  for (const std::string& warning : config_.warnings) warn_(warning);
}

const StatusOr<Autotuner*>& Autotuner::Shared() {
  static const auto* const kShared = new StatusOr<Autotuner*>([]() -> StatusOr<Autotuner*> {
    HONE_ASSIGN_OR_RETURN(const Config config, LoadConfig());
    return new Autotuner(config, Connection::Open(config), [](const std::string& message) {
      fmt::print(stderr, "hone: {}\n", message);
    });
  }());
  return *kShared;
}

PickPtr Autotuner::Find(std::string_view memo_and_sizes) {
  const std::lock_guard lock(mutex_);
  const PickPtr* const kept = picks_.Find(memo_and_sizes);
  if (kept == nullptr) return nullptr;
  return (*kept)->source != v1::SOURCE_DEFAULT || Clock::now() < (*kept)->until ? *kept : nullptr;
}

StatusOr<PickPtr> Autotuner::Choose(const std::string& memo, const Contest& contest,
                                    BoundCandidates& candidates) {
  if (const Rules& rules = contest.rules; rules.agree && rules.tolerance && !rules.same_sizes) {
    HONE_ASSIGN_OR_RETURN(Pick pick, ChooseWithRanks(memo, contest, candidates));
    pick.until = pick.elsewhere_until = Clock::now();  // The next call must ask again.
    return std::make_shared<const Pick>(std::move(pick));
  }
  PickPtr known = Find(memo + contest.sizes);
  if (!known) known = Find(kSetAside + memo + contest.sizes);
  HONE_ASSIGN_OR_RETURN(const bool holds, Holds(known, contest, contest.rules.agree));
  if (holds)
    return known->watch && known->watch->is_tired() ? StandInFor(known, memo, contest) : known;
  const std::string elsewhere = "elsewhere " + memo;
  if (const PickPtr any = Find(elsewhere); any && !Remembers(memo + contest.sizes)) {
    Pick pick = *any;
    if (pick.source == v1::SOURCE_DEFAULT) pick.until = Clock::now();
    return Keep(memo + contest.sizes, std::move(pick));
  }
  HONE_ASSIGN_OR_RETURN(Pick pick, ChooseAnew(memo, contest, candidates, known));
  if (Clock::now() < pick.elsewhere_until) {
    Pick any = pick;
    any.until = pick.elsewhere_until;
    Keep(elsewhere, std::move(any));
  }
  return Keep(memo + contest.sizes, std::move(pick));
}

// All must run one candidate, and none can run a check alone. So they go by the least sure of them.
StatusOr<Pick> Autotuner::ChooseWithRanks(const std::string& memo, const Contest& contest,
                                          BoundCandidates& candidates) {
  constexpr double kPassed = 0;
  constexpr double kFailed = 1;
  constexpr double kUnchecked = 2;
  if (internal::IsCaptured(contest.stream))
    return ChooseAnew(memo, contest, candidates, {});  // Nobody is asked.
  const std::string owns_memo = "rank " + memo + contest.sizes;
  const PickPtr own = Find(owns_memo);
  HONE_ASSIGN_OR_RETURN(const bool holds, Holds(own, contest, {}));
  double doubt = kUnchecked;
  if (holds) doubt = own->source == v1::SOURCE_DEFAULT ? kFailed : kPassed;
  HONE_RETURN_IF_ERROR(contest.rules.agree({&doubt, 1}));
  if (!holds || doubt == kUnchecked) {
    HONE_ASSIGN_OR_RETURN(Pick pick, ChooseAnew(memo, contest, candidates, own));
    if (!holds) Keep(owns_memo, pick);
    return pick;
  }
  const std::optional<Checks> checks = ChecksOf(memo);
  return doubt == kFailed && checks ? Pick{checks->fallback} : *own;
}

PickPtr Autotuner::StandInFor(const PickPtr& winner, const std::string& memo,
                              const Contest& contest) {
  const std::optional<Checks> checks = ChecksOf(memo);
  if (!checks) return winner;
  WarnOnce("tired " + contest.name,
           contest.name +
               " runs its default while a tensor is padded or regular, as in a warm-up, because "
               "watching for "
               "other data costs more than the winner saves; set `flat` if that is its real data");
  const Clock::duration rest = std::max<Clock::duration>(
      internal::kStandInFor, internal::kRestPerEffort * winner->watch->cost());
  Keep(kSetAside + memo + contest.sizes, *winner);
  return Keep(memo + contest.sizes, {.strategy = checks->fallback, .until = Clock::now() + rest});
}

bool Autotuner::Remembers(const std::string& memo) {
  const std::lock_guard lock(mutex_);
  return picks_.Find(memo) != nullptr;
}

std::optional<Autotuner::Checks> Autotuner::ChecksOf(const std::string& memo) {
  const std::lock_guard lock(mutex_);
  const Checks* const checks = checks_.Find(memo);
  return checks != nullptr ? std::optional(*checks) : std::nullopt;
}

void Autotuner::CountCheck(const std::string& memo, const v1::Strategy& fallback, bool is_slow) {
  const Checks before = ChecksOf(memo).value_or(Checks());
  const std::lock_guard lock(mutex_);
  checks_.Put(memo, {before.made + 1, fallback, before.slow + int{is_slow}});
}

PickPtr Autotuner::Keep(std::string memo, Pick pick) {
  auto kept = std::make_shared<const Pick>(std::move(pick));
  const std::lock_guard lock(mutex_);
  picks_.Put(std::move(memo), kept);
  return kept;
}

void Autotuner::WarnOnce(const std::string& topic, const std::string& message) {
  std::unique_lock lock(mutex_);
  if (!warned_.insert(topic).second) return;
  lock.unlock();
  warn_(message);
}

}  // namespace hone
