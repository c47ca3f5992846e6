#pragma once

#include <mutex>

#include "base/lru_cache.h"
#include "server/resolve/resolver.h"

namespace hone::server {

// An AnswerCache keeps the serialised answers to recent Resolve requests, so that a request that
// was answered before costs a copy of the bytes. It keeps only answers from a saved, exact verdict
// that is not provisional, and serves one only while the key or the job still has that verdict.
// When it is full, the answer that was used longest ago goes.
//
// Thread-safe.
class AnswerCache {
 public:
  // The arguments, and what `parts` refers to, must outlive it.
  AnswerCache(Resolver& resolver, const Resolver::Parts& parts, const InheritedVerdicts& inherited,
              Statistics& statistics)
      : resolver_(resolver), parts_(parts), inherited_(inherited), statistics_(statistics) {}

  // Returns a serialised v1::Answer. It waits and fails as Resolver::Resolve does.
  StatusOr<std::string> Resolve(const v1::ResolveRequest& request, const Caller& caller);

  // Call it when a module turns out to be lost, so that the next answer compiles it anew.
  void Clear();

 private:
  static constexpr size_t kMaxBytes = 80 << 20;  // Some 100,000 answers.

  struct Entry {
    storage::VerdictPtr verdict;
    int64_t inherited_changes;  // It is void once the inherited verdicts have changed again.
    std::string answer;         // Packed by the verdict.
    size_t answer_size;
    Statistics::Entry counted;
  };

  storage::VerdictPtr Answering(const JobId& job, const std::string& key) const;

  Resolver& resolver_;
  const Resolver::Parts parts_;
  const InheritedVerdicts& inherited_;
  Statistics& statistics_;
  std::mutex mutex_;
  LruCache<Entry> entries_{kMaxBytes};  // By the user and the request's bytes. Guarded by mutex_.
};

}  // namespace hone::server
