// Compiled results that clients share. Their content moves in pieces, and is never held whole.
#pragma once

#include "base/files.h"
#include "hone/v1/artifact.pb.h"

namespace hone {

inline constexpr int64_t kMaxArtifactBytes = int64_t{1} << 30;

// Gives a sink some content, piece by piece.
using Content = std::function<Status(const Sink&)>;

// What it is filed under. No user can choose a key that leads to another's.
std::string IdOf(const v1::Artifact& artifact);

// Its hash becomes a file's name, so this comes before any use of one from outside.
Status CheckArtifact(const v1::Artifact& artifact);

// Passes the content on, and fails with kDataLoss if it has turned out not to be the artifact's.
Status CopyChecked(const v1::Artifact& artifact, const Content& content, const Sink& sink);

}  // namespace hone
