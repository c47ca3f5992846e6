#include "tuning/verdict/artifact.h"

#include <cmath>

#include "base/hash.h"
#include "tuning/family/offer.h"

namespace hone {
namespace {

constexpr size_t kLongestLabel = 1024;

bool IsHash(std::string_view text) {
  return text.size() == 32 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace

std::string IdOf(const v1::Artifact& artifact) {
  return Hash(artifact.owner() + '\n' + artifact.key());
}

Status CheckArtifact(const v1::Artifact& artifact) {
  if (!IsHash(artifact.key()) || !IsHash(artifact.hash()))
    return BadInput("an artifact's key and hash are 32 hexadecimal digits each");
  if (artifact.bytes() < 0 || artifact.bytes() > kMaxArtifactBytes)
    return BadInput("an artifact has at most {} MiB", kMaxArtifactBytes >> 20);
  if (artifact.label().size() > kLongestLabel || !std::isfinite(artifact.seconds()))
    return BadInput("an artifact needs a finite time, and a label of {} bytes at most",
                    kLongestLabel);
  return OkStatus();
}

Status CopyChecked(const v1::Artifact& artifact, const Content& content, const Sink& sink) {
  const auto damaged = [&] {
    return Error(Code::kDataLoss, "{} is damaged or cut short", Printable(artifact.label()));
  };
  Hasher hasher;
  int64_t left = artifact.bytes();
  HONE_RETURN_IF_ERROR(content([&](std::string_view piece) {
    hasher.Add(piece);
    left -= std::ssize(piece);
    return left < 0 ? damaged() : sink(piece);
  }));
  return left == 0 && hasher.Finish() == artifact.hash() ? OkStatus() : damaged();
}

}  // namespace hone
