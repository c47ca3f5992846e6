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
#include "client/cpp/transport/waiting.h"
#include "config/config.h"
#include "hone/v1/definition.pb.h"
#include "hone/v1/fleet.pb.h"
#include "hone/v1/lease.pb.h"
#include "hone/v1/live.pb.h"
#include "hone/v1/route.pb.h"

namespace hone {

// What Execute ran, and the bytes of each output as answer.problem() describes it.
struct Executed {
  v1::Answer answer;
  std::vector<std::string> outputs;
  bool shared = false;  // The tensors have passed through shared memory, and not in chunks.
};

// What Obtain has found. With neither an artifact nor a claim, the caller makes it for itself.
struct Obtained {
  std::optional<v1::Artifact> artifact;
  std::string content;
  std::shared_ptr<void> claim;  // While it lives, others wait for this caller's Deposit.
};

// The resident tensors that serve as a call's inputs: their names, by position.
using ResidentNames = std::map<int, std::string>;

// Whether this process was forked from one that had called a daemon. Its calls fail with Forked().
bool IsForkedChild();
inline Status Forked() {
  return absl::FailedPreconditionError(
      "this process was forked from one that uses Hone, and cannot reach the daemon; spawn it "
      "instead, or fork before the first call");
}

// The calls of proto/hone/v1/service.proto, without gRPC's headers. Thread-safe.
// A call fails with kUnavailable, at once, if there is no daemon; the next call tries again. If the
// daemon is silent, that takes at most 30 s, and later calls fail quickly until it answers.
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
                             const ResidentNames& residents = {},
                             std::optional<bool> profiled = {}) const;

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
  class Channel;

  explicit Connection(std::shared_ptr<Channel> channel) : channel_(std::move(channel)) {}

  std::shared_ptr<Channel> channel_;  // Copies share it.
};

}  // namespace hone
