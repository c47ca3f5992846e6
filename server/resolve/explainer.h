#pragma once

#include "server/resolve/query_checker.h"
#include "server/resolve/verdict_finder.h"

namespace hone::server {

// An Explainer tells what is stored for a query, for the calls that inspect or edit verdicts. It
// measures nothing and changes nothing. A query that no family accepts may still name a client's
// own function, and then means that function's verdict.
//
// Thread-safe.
class Explainer {
 public:
  // The arguments must outlive it.
  Explainer(const QueryChecker& checker, const VerdictFinder& finder, storage::Store& store,
            const Catalog& catalog)
      : checker_(checker), finder_(finder), store_(store), catalog_(catalog) {}

  // Returns the query's verdict and trials, or why it has no verdict. May read the disk.
  StatusOr<v1::ExplainResponse> Explain(const v1::Query& sent, const User& user) const;

  // Returns the id of the key that the selection means.
  StatusOr<std::string> KeyOf(const v1::Selection& selection, const User& user) const;

 private:
  storage::VerdictPtr FindChoice(const v1::Problem& problem, const User& user) const;

  const QueryChecker& checker_;
  const VerdictFinder& finder_;
  storage::Store& store_;
  const Catalog& catalog_;
};

}  // namespace hone::server
