#pragma once

#include <optional>
#include <set>
#include <unordered_map>

#include "client/cpp/connection/results.h"
#include "hone/v1/lease.pb.h"
#include "tuning/verdict/bundle.h"

namespace hone::internal {

// Answers from a bundle in the daemon's place. It has no families, so it knows a problem only as
// its tune was asked for it, or with its tensors spelled out. Thread-safe.
class OfflineBundle {
 public:
  static StatusOr<std::unique_ptr<const OfflineBundle>> Open(const std::filesystem::path& path);

  // These fail with kNotFound for what the bundle lacks.
  StatusOr<v1::Answer> Resolve(const v1::Query& query) const;
  StatusOr<v1::Answer> Choose(const v1::Offer& offer) const;
  StatusOr<v1::ExplainResponse> Explain(const v1::Query& query) const;
  StatusOr<std::string> GetModule(const std::string& hash) const;

  StatusOr<Obtained> Obtain(const v1::ObtainRequest& request) const;
  std::vector<v1::ListVerdictsResponse> ListVerdicts(const std::string& operation) const;

 private:
  void Index();
  std::optional<std::string> Spelling(v1::Problem problem) const;

  // `code` is a definition's hash, an offer's checksum, or empty for a built-in operation.
  StatusOr<const v1::Entry*> Find(const v1::Query& query, const std::string& code) const;

  std::string name_;
  std::string bytes_;  // Kept only if it has artifacts, whose contents are in it.
  std::map<std::string, std::pair<v1::Artifact, Content>> artifacts_;  // By key.
  std::string cpu_;  // This machine's, as its model begins.
  std::vector<v1::Entry> entries_;
  std::map<std::string, std::string> images_;                     // By hash.
  std::map<std::string, std::set<std::string>> scalars_;          // Their names, by operation.
  std::unordered_multimap<std::string, const v1::Entry*> index_;  // By each spelling.
};

}  // namespace hone::internal
