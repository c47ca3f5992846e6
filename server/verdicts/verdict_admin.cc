#include "server/verdicts/verdict_admin.h"

#include <algorithm>

#include "server/lease/leased_measurer.h"
#include "tuning/problem/text.h"
#include "tuning/verdict/verdict.h"

namespace hone::server {
namespace {

constexpr size_t kFlushEvery = 1024;  // The store drops trials and modules if too many are queued.

Status NoVerdict(const std::string& key) {
  return Error(Code::kNotFound, "no verdict has the key {:.64}; tune it first", key);
}

}  // namespace

VerdictAdmin::VerdictAdmin(const Config& config, storage::Store& store,
                           const InheritedVerdicts& inherited, ArtifactCache& artifact_cache)
    : config_(config),
      store_(store),
      inherited_(inherited),
      artifact_cache_(artifact_cache),
      pins_(config, store, std::bind_front(&VerdictAdmin::Take, this)) {}

std::vector<std::string> VerdictAdmin::List(const User& user, const std::string& operation,
                                            const Filter& is_wanted) const {
  std::vector<std::tuple<int64_t, std::string, std::string>> seen;
  store_.ForEachHead([&](const v1::Verdict& head) {
    if (user.Sees(head.key().owner()) &&
        (operation.empty() || operation == head.key().problem().operation()) &&
        (!is_wanted || is_wanted(head)))
      seen.emplace_back(head.created_unix_seconds(), head.label(), head.key().id());
  });
  std::ranges::sort(seen);
  std::vector<std::string> keys;
  keys.reserve(seen.size());
  for (auto& [created, label, key] : seen) keys.push_back(std::move(key));
  return keys;
}

template <typename Response>
StatusOr<Response> VerdictAdmin::Revise(const std::string& key, const Edit& edit) {
  storage::VerdictPtr revised;
  const auto revise = [&] {
    while (!revised) {
      const storage::VerdictPtr latest = store_.Latest(key);
      if (!latest) return NoVerdict(key);
      const v1::Verdict before = latest->Whole();
      HONE_ASSIGN_OR_RETURN(const v1::Verdict after, edit(before));
      const bool same = after.pin().SerializeAsString() == before.pin().SerializeAsString();
      revised = same ? latest : store_.Replace(latest, after);
    }
    return OkStatus();
  };
  Response response;
  HONE_ASSIGN_OR_RETURN(*response.mutable_unsaved_reason(), pins_.Change(revise));
  *response.mutable_verdict() = revised->Whole();
  return response;
}

StatusOr<v1::PinResponse> VerdictAdmin::Pin(const std::string& key, const std::string& strategy,
                                            const std::string& by) {
  return Revise<v1::PinResponse>(
      key, [&](v1::Verdict verdict) { return Pinned(std::move(verdict), strategy, by); });
}

StatusOr<v1::UnpinResponse> VerdictAdmin::Unpin(const std::string& key) {
  return Revise<v1::UnpinResponse>(key, Unpinned);
}

StatusOr<v1::ForgetResponse> VerdictAdmin::Forget(const std::string& key) {
  storage::VerdictPtr latest;
  for (bool done = false; !done; done = store_.Forget(key, latest)) {
    latest = store_.Latest(key);
    if (!latest && store_.Trials(key).empty())
      return Error(Code::kNotFound, "nothing is stored under the key {:.64}", key);
    if (latest && latest->pinned())
      return Error(Code::kFailedPrecondition, "{} is pinned; unpin it first",
                   latest->Head().label());
  }
  v1::ForgetResponse response;
  if (latest) {
    *response.mutable_verdict() = latest->Whole();
    LeasedMeasurer::Pardon(store_, response.verdict().key());
  }
  response.set_unsaved_reason(store_.Flush());
  return response;
}

Status VerdictAdmin::Export(const v1::ExportRequest& request, const User& user, const Sink& sink) {
  std::set<std::string> missing(request.keys().begin(), request.keys().end());
  const std::vector<std::string> chosen =
      List(user, request.operation(), [&](const v1::Verdict& head) {
        return request.keys().empty() || missing.erase(head.key().id()) > 0;
      });
  if (!missing.empty()) return NoVerdict(*missing.begin());
  std::vector<v1::Artifact> artifacts;
  if (request.keys().empty() && request.operation().empty())
    artifacts = artifact_cache_.local().List();
  std::erase_if(artifacts, [&](const v1::Artifact& artifact) {
    return artifact.owner() != user.name && user.role != Role::kAdmin;
  });
  return WriteBundle(chosen, artifacts, sink);
}

StatusOr<v1::ImportResponse> VerdictAdmin::Import(std::string_view bundle) {
  v1::ImportResponse response;
  const auto take_verdict = [&](Parcel parcel) {
    const v1::Verdict& offered = parcel.entry.verdict();
    const std::string precedence = Precedence(offered);
    const storage::VerdictPtr latest = store_.Latest(offered.key().id());
    const v1::Verdict head = latest ? latest->Head() : v1::Verdict();
    const bool same = latest && Precedence(head) == precedence;
    const bool newer = same ? offered.has_pin() && !head.has_pin() : Supersedes(precedence, head);
    if (latest && HaveSamePin(offered, head)) {
      response.set_known(response.known() + 1);
    } else if ((!latest || (head.origin().received() && newer)) &&
               Take(latest, std::move(parcel))) {
      response.set_added(response.added() + 1);
    } else {
      response.set_skipped(response.skipped() + 1);
    }
    return OkStatus();
  };
  Status unkept;
  const auto take_artifact = [&](const v1::Artifact& artifact, const Content& content) {
    if (artifact_cache_.local().Find(IdOf(artifact)).value_or(std::nullopt)) return OkStatus();
    const Status status = artifact_cache_.Deposit(artifact, content);
    response.set_artifacts(response.artifacts() + (status.ok() ? 1 : 0));
    unkept.Update(status);
    return OkStatus();
  };
  HONE_ASSIGN_OR_RETURN(*response.mutable_unsaved_reason(), pins_.Change([&] {
    return ReadBundle(bundle, take_verdict, take_artifact);
  }));
  if (response.unsaved_reason().empty()) response.set_unsaved_reason(MessageOf(unkept));
  return response;
}

bool VerdictAdmin::Wants(const std::string& key, const std::string& precedence) const {
  const storage::VerdictPtr latest = store_.Peek(key).verdict;
  return !latest || (!config_.frozen && Supersedes(precedence, latest->Head()));
}

bool VerdictAdmin::Adopt(Parcel parcel) {
  const v1::Verdict& verdict = parcel.entry.verdict();
  const std::string key = verdict.key().id();
  if (config_.frozen &&
      IsInUse(inherited_.Find(verdict.key(), parcel.entry.finished().definition())))
    return false;
  const storage::VerdictPtr latest = store_.Latest(key);
  if (!Wants(key, Precedence(verdict)) || !Take(latest, std::move(parcel))) return false;
  if (const storage::VerdictPtr taken = store_.Latest(key); config_.frozen && taken)
    adopted_[key] = taken->used();
  return true;
}

// A fleet has the verdicts of every version, which reach a new node in any order.
bool VerdictAdmin::IsInUse(const storage::VerdictPtr& verdict) const {
  if (!verdict) return false;
  const auto adopted = adopted_.find(verdict->id());
  return adopted == adopted_.end() || adopted->second != verdict->used();
}

Status VerdictAdmin::WriteBundle(const std::vector<std::string>& keys,
                                 const std::vector<v1::Artifact>& artifacts, const Sink& sink) {
  BundleWriter writer(sink);
  for (const std::string& key : keys) {
    if (const storage::VerdictPtr verdict = store_.Peek(key).verdict)
      HONE_RETURN_IF_ERROR(writer.Add(store_.ParcelOf(*verdict)));
  }
  for (const v1::Artifact& artifact : artifacts) {
    const Content content =
        std::bind_front(&LocalArtifacts::Read, &artifact_cache_.local(), artifact);
    // What has begun to be written cannot be left out, so one that is damaged must be found first.
    if (content([](std::string_view) { return OkStatus(); }).ok())
      HONE_RETURN_IF_ERROR(writer.Add(artifact, content));
  }
  return writer.Finish();
}

bool VerdictAdmin::Take(const storage::VerdictPtr& expected, Parcel parcel) {
  v1::Entry& entry = parcel.entry;
  const std::string key = entry.verdict().key().id();
  // A recipe keeps the module that it has. The other is kept too, since the plans name it.
  for (const auto& [recipe, hash] : entry.finished().recipes()) {
    const std::optional<std::string> own = store_.ModuleHash(recipe);
    if (own != hash && parcel.images.contains(hash))
      store_.AddModule(own ? hash : recipe, parcel.images.at(hash));
  }
  // Trials that have led to no verdict yet stay the latest of their strategies.
  std::set<std::string> measured;
  if (!expected) {
    for (const v1::Trial& trial : store_.Trials(key))
      measured.insert(StrategyText(trial.strategy()));
  }
  std::vector<v1::Trial> trials;
  for (v1::Trial& trial : *entry.mutable_trials()) {
    if (!measured.contains(StrategyText(trial.strategy()))) trials.push_back(std::move(trial));
  }

  entry.mutable_verdict()->mutable_origin()->set_received(true);
  if (!store_.Replace(expected, entry.verdict(), entry.finished())) return false;
  store_.AddTrials(key, trials);
  unflushed_ += 1 + trials.size() + parcel.images.size();
  if (unflushed_ >= kFlushEvery) {
    unflushed_ = 0;
    store_.Flush();
  }
  return true;
}

}  // namespace hone::server
