#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "client/cpp/connection/results.h"
#include "client/cpp/transport/waiting.h"
#include "config/config.h"
#include "hone/v1/definition.pb.h"
#include "hone/v1/fleet.pb.h"
#include "hone/v1/lease.pb.h"
#include "hone/v1/live.pb.h"
#include "hone/v1/route.pb.h"

namespace hone {

namespace internal {
class Channel;
class OfflineBundle;
}  // namespace internal

// A Connection makes the calls of proto/hone/v1/service.proto, one method for each, without gRPC's
// headers. Use a Client to launch plans, and this for tuning ahead and for the rest of the API.
//
// It is a cheap handle. Copies share one channel, which closes with the last of them.
//
// A call returns the daemon's status. It fails at once with kUnavailable if there is no daemon, and
// the next call tries again. If the daemon is silent, the failure takes at most 30 s, and later
// calls fail quickly until it answers. A call fails with kCancelled if the thread's Interruptible
// says so, and with kFailedPrecondition in a process that was forked after a call.
//
// Thread-safe. A call blocks its own thread only.
class Connection {
 public:
  enum class IfAbsent { kStartDaemon, kFail };

  // Connects at the first call. A daemon is only ever started if the config names no address.
  // If it names a bundle, that is read now, and answers the queries in the daemon's place.
  static StatusOr<Connection> Open(const Config& config,
                                   IfAbsent if_absent = IfAbsent::kStartDaemon);

  const std::string& address() const;
  const Config& config() const;

  // Returns its id. From then on, this connection's queries for that operation are about it. It is
  // kept, and sent again whenever the daemon lacks it.
  StatusOr<std::string> Define(const v1::Definition& definition) const;

  // A query with the config's level, objective and job. The connection counts as a member of that
  // job.
  v1::Query QueryFor(v1::Problem problem) const;

  // `cancel` ends the call with kCancelled. The tune ends too, unless another caller wants it.
  StatusOr<v1::Answer> Tune(const v1::TuneRequest& request,
                            const std::function<void(const v1::Progress&)>& on_progress = {},
                            const std::stop_token& cancel = {}) const;
  StatusOr<v1::Answer> Resolve(const v1::ResolveRequest& request) const;
  StatusOr<std::string> GetModule(const std::string& hash) const;

  // If this caller gets the lease, `measure` is called on its thread for each assignment, and must
  // `clear` each run. If that fails with kInternal, the daemon holds it against the last strategy
  // that was cleared. The lease ends early, with kAborted, if `measure` makes a call that may wait.
  using Clear = std::function<StatusOr<v1::Clearance>(const v1::Strategy&)>;
  using Assigned = std::function<StatusOr<v1::Report>(const v1::Assignment&, const Clear& clear)>;
  StatusOr<v1::Answer> Choose(const v1::Offer& offer, const Assigned& measure = {}) const;

  // Deposit fills in the artifact's hash and size. A bundle takes no deposit, and says nothing.
  StatusOr<Obtained> Obtain(const v1::ObtainRequest& request) const;
  Status Deposit(v1::Artifact artifact, std::string_view content) const;

  // Each input's bytes run from its first element to its last. A resident one has an empty tensor
  // in the problem, and no bytes. `profiled` is live.profiling by default.
  StatusOr<Executed> Execute(const v1::ResolveRequest& request,
                             std::span<const std::string_view> inputs,
                             const ResidentNames& residents = {}, std::optional<bool> profiled = {},
                             bool with_plan = true) const;

  // These never start a daemon, but for Explore before its first turn. Watch lasts until `cancel`.
  Status Observe(const v1::ObserveRequest& request) const;
  StatusOr<v1::ExploreResponse> Explore(const v1::ExploreRequest& request) const;
  Status Watch(const v1::WatchRequest& request,
               const std::function<void(const v1::WatchResponse&)>& on_news,
               const std::stop_token& cancel) const;

  // Once connected, these wait for a few seconds at most. Only Route can start a daemon, if it is
  // told that it `starts`.
  StatusOr<v1::RouteResponse> Route(const v1::RouteRequest& request, bool starts) const;
  Status MakeRoom(const v1::MakeRoomRequest& request) const;

  StatusOr<std::vector<v1::Profile>> ListProfiles(
      const v1::ListProfilesRequest& request = {}) const;

  // Other users can use it only if it is `shared`.
  Status Keep(const std::string& name, const v1::Tensor& tensor, std::string_view bytes,
              bool shared = false) const;
  Status Drop(const std::string& name) const;
  StatusOr<v1::ListResidentsResponse> ListResidents() const;

  StatusOr<v1::ExplainResponse> Explain(const v1::Query& query) const;
  StatusOr<std::vector<v1::ListVerdictsResponse>> ListVerdicts(
      const std::string& operation = "") const;

  StatusOr<v1::PinResponse> Pin(const v1::Selection& selection,
                                const std::string& strategy = "") const;
  StatusOr<v1::UnpinResponse> Unpin(const v1::Selection& selection) const;
  StatusOr<v1::ForgetResponse> Forget(const v1::Selection& selection) const;
  Status Export(const v1::ExportRequest& request, const Sink& sink) const;
  StatusOr<v1::ImportResponse> Import(std::string_view bundle) const;
  Status Backup(const Sink& sink) const;

  StatusOr<v1::GetStatsResponse> GetStats() const;
  StatusOr<v1::GetActivityResponse> GetActivity() const;
  StatusOr<v1::ListDevicesResponse> ListDevices() const;
  Status Ping() const;

  // A daemon on a Unix socket has let go of its store by the time that this returns.
  StatusOr<v1::StopResponse> Stop() const;

 private:
  Connection(std::shared_ptr<internal::Channel> channel,
             std::shared_ptr<const internal::OfflineBundle> bundle)
      : channel_(std::move(channel)), bundle_(std::move(bundle)) {}

  std::shared_ptr<internal::Channel> channel_;
  std::shared_ptr<const internal::OfflineBundle>
      bundle_;  // If set, it answers in the daemon's place.
};

}  // namespace hone
