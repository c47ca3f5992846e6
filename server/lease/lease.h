#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "base/event.h"
#include "base/numbers.h"
#include "hone/v1/lease.pb.h"

namespace hone::server {

// A Choose call's stream, without gRPC's headers.
struct ChooseStream {
  std::function<bool(v1::ChooseRequest&)> read;
  std::function<bool(const v1::ChooseResponse&)> write;
  std::function<void()> cancel;  // From any thread. Reads and writes then fail.
};

// Lends a call's stream to the thread that runs its tune. The call's own thread keeps watch, and
// takes the stream back. Thread-safe.
class Lease {
 public:
  // `stopping` must outlive this.
  Lease(ChooseStream stream, Seconds timeout, const Event& stopping)
      : stream_(std::move(stream)), timeout_(timeout), stopping_(stopping) {}

  // Sends a message, and returns the holder's next one that is no heartbeat. Fails with
  //   kDeadlineExceeded  if the holder lives, but has not replied within `patience`;
  //   kInternal          if it reports a fault;
  //   kUnavailable       if it has gone without a word;
  //   kAborted           if it has released the lease, or has fallen silent.
  StatusOr<v1::ChooseRequest> Exchange(const v1::ChooseResponse& message, Seconds patience);

  Seconds heartbeat() const { return timeout_ / 8; }

  // Call it often. It cancels the call if an Exchange has heard nothing for the timeout.
  void Watch();

  // Ends any Exchange. After this the stream is not used.
  void Revoke();

 private:
  static constexpr Clock::time_point kNever = Clock::time_point::max();

  const ChooseStream stream_;
  const Seconds timeout_;
  const Event& stopping_;
  std::mutex using_stream_;
  std::atomic<Clock::time_point> heard_ = kNever;  // Never, outside an Exchange.
  std::atomic<bool> revoked_ = false;
};

}  // namespace hone::server
