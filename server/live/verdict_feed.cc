#include "server/live/verdict_feed.h"

namespace hone::server {
namespace {

constexpr size_t kRecent = 4096;
constexpr std::chrono::milliseconds kLookForLeaving(200);

}  // namespace

VerdictFeed::VerdictFeed(storage::Store& store)
    : store_(store),
      subscription_(store.Listen(
          [this](const storage::VerdictPtr&, const storage::VerdictPtr& after) { Hear(after); })) {}

Status VerdictFeed::Watch(const v1::WatchRequest& request, const Caller& caller,
                          const std::function<bool(const v1::WatchResponse&)>& send) {
  const auto add = [&](const storage::Record& verdict, v1::WatchResponse& response) {
    if (caller.user.role == Role::kAdmin || caller.user.Sees(verdict.Head().key().owner()))
      (*response.mutable_changed())[verdict.id()] = verdict.revision();
  };
  std::unique_lock lock(mutex_);
  int64_t told = count_;
  lock.unlock();
  v1::WatchResponse response;
  for (const auto& [key, revision] : request.known()) {
    if (const storage::VerdictPtr now = store_.Latest(key); now && now->revision() != revision)
      add(*now, response);
  }
  for (bool open = send(response); open && !caller.has_left();) {
    lock.lock();
    heard_.wait_for(lock, kLookForLeaving, [&] { return count_ > told; });
    if (count_ - told > std::ssize(recent_))
      return absl::AbortedError("the watcher has fallen behind; watch again");
    const std::vector news(recent_.end() - (count_ - told), recent_.end());
    told = count_;
    lock.unlock();
    response.Clear();
    for (const storage::VerdictPtr& verdict : news) add(*verdict, response);
    open = response.changed().empty() || send(response);
  }
  return OkStatus();
}

void VerdictFeed::Hear(const storage::VerdictPtr& verdict) {
  if (!verdict) return;
  const std::lock_guard lock(mutex_);
  if (recent_.size() == kRecent) recent_.pop_front();
  recent_.push_back(verdict);
  ++count_;
  heard_.notify_all();
}

}  // namespace hone::server
