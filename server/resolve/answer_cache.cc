#include "server/resolve/answer_cache.h"

namespace hone::server {

StatusOr<std::string> AnswerCache::Resolve(const v1::ResolveRequest& request,
                                           const Caller& caller) {
  std::string asked = caller.user.name + '\n';
  request.AppendToString(&asked);
  const JobId job{caller.user.Scoped(request.query().job())};
  const int64_t inherited_changes = inherited_.changes();
  {
    const std::lock_guard lock(mutex_);
    const Entry* before = entries_.Find(asked);
    if (before != nullptr && before->inherited_changes == inherited_changes &&
        Answering(job, before->verdict->id()) == before->verdict) {
      before->verdict->Touch();
      statistics_.Add(before->counted);
      return before->verdict->Unpack(before->answer, before->answer_size);
    }
  }
  HONE_ASSIGN_OR_RETURN(CheckedQuery query, parts_.checker.Check(request.query(), caller.user));
  Statistics::Sums sums;
  query.counted = &sums;
  storage::VerdictPtr verdict =
      job.empty() ? parts_.finder.Exact(query.instance) : Answering(job, query.key());
  HONE_ASSIGN_OR_RETURN(const v1::Answer answer,
                        resolver_.Resolve(query, request.on_miss(), caller));
  std::string bytes = answer.SerializeAsString();
  const bool exact = answer.source() == v1::SOURCE_CACHE || answer.source() == v1::SOURCE_PINNED;
  if (exact && answer.saved() && !answer.provisional() && verdict &&
      verdict->revision() == answer.revision()) {
    sums.hits = 1;
    const Statistics::Entry counted = statistics_.Prepare(query.instance, sums);
    std::string packed = verdict->Pack(bytes);
    const size_t cost = asked.capacity() + packed.size() + 320;
    const std::lock_guard lock(mutex_);
    entries_.Put(std::move(asked),
                 {std::move(verdict), inherited_changes, std::move(packed), bytes.size(), counted},
                 cost);
  }
  return bytes;
}

void AnswerCache::Clear() {
  const std::lock_guard lock(mutex_);
  entries_ = LruCache<Entry>(kMaxBytes);
}

// The verdict that a request for the key would get, short of looking in its bucket.
storage::VerdictPtr AnswerCache::Answering(const JobId& job, const std::string& key) const {
  return job.empty() ? parts_.store.Latest(key)
                     : parts_.jobs.Held(job, key).value_or(Resolution()).verdict;
}

}  // namespace hone::server
