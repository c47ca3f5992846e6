// Verdicts and artifacts on their way from one store to another. docs/store.md describes the
// format.
#pragma once

#include <map>
#include <set>

#include "base/files.h"
#include "base/hash.h"
#include "hone/v1/fleet.pb.h"
#include "tuning/verdict/artifact.h"

namespace hone {

inline constexpr size_t kMaxBundleBytes = size_t{4} << 30;

// An entry, and those of its modules that its sender had.
struct Parcel {
  v1::Entry entry;
  std::map<std::string, std::string> images;  // By hash.
};

// Writes each module only once. Not thread-safe.
class BundleWriter {
 public:
  explicit BundleWriter(Sink sink) : sink_(std::move(sink)) {}

  Status Add(const Parcel& parcel);
  Status Add(const v1::Artifact& artifact, const Content& content);
  Status Finish();

 private:
  Status Put(const v1::BundlePart& part);
  Status Emit(std::string_view bytes);

  Sink sink_;
  Hasher hasher_;
  size_t bytes_ = 0;
  std::set<std::string> modules_;
};

// The content is valid for as long as the bundle's bytes are.
using ArtifactVisitor = std::function<Status(const v1::Artifact&, Content)>;

// Checks the whole bundle, and only then visits its entries in order, and after them its artifacts.
// What is wrong with it is a kInvalidArgument.
Status ReadBundle(std::string_view bytes, const std::function<Status(Parcel)>& visit,
                  const ArtifactVisitor& visit_artifact = {});

}  // namespace hone
