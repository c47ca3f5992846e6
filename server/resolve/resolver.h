#pragma once

#include "server/resolve/answer_builder.h"
#include "server/resolve/borrowed_verdicts.h"
#include "server/resolve/jobs.h"
#include "server/resolve/query_checker.h"
#include "server/resolve/tune_dispatcher.h"
#include "server/resolve/verdict_finder.h"

namespace hone::server {

// A Resolver answers the Tune and Resolve calls. It has no state of its own, and only decides the
// order in which its parts are asked: what the query's job holds, then what is stored, and then a
// tune or a guess.
//
// A call runs on its caller's thread, and blocks while it waits for a tune. It fails with
// kCancelled if the caller leaves meanwhile, and otherwise with the error of the part that failed.
//
// Thread-safe.
class Resolver {
 public:
  struct Parts {
    storage::Store& store;
    const QueryChecker& checker;
    const VerdictFinder& finder;
    Jobs& jobs;
    BorrowedVerdicts& borrowed;
    const AnswerBuilder& builder;
  };

  // `dispatcher`, and what `parts` refers to, must outlive it.
  Resolver(const Parts& parts, TuneDispatcher& dispatcher)
      : parts_(parts), dispatcher_(dispatcher) {}

  // Answers from a verdict for exactly this problem, and tunes unless a stored one suffices.
  StatusOr<v1::Answer> Tune(const v1::TuneRequest& request, const Caller& caller);

  // Answers from the problem's verdict or its bucket's. With neither, it does what `on_miss` says.
  // An error for which IsUnmeasured is true means that there is no answer, and none may be
  // measured.
  StatusOr<v1::Answer> Resolve(const CheckedQuery& query, v1::OnMiss on_miss, const Caller& caller);

 private:
  StatusOr<v1::Answer> TuneAndAnswer(const CheckedQuery& query, const Caller& caller);
  StatusOr<v1::Answer> CheckAndAnswer(const CheckedQuery& query, const Resolution& resolution,
                                      v1::OnMiss on_miss, const Caller& caller);
  StatusOr<v1::Answer> HoldAndAnswer(const CheckedQuery& query, const Resolution& resolution);
  StatusOr<v1::Answer> Answer(const CheckedQuery& query, const Resolution& resolution);

  const Parts parts_;
  TuneDispatcher& dispatcher_;
};

}  // namespace hone::server
