#include "tuning/verdict/bundle.h"

#include <google/protobuf/io/coded_stream.h>

#include "tuning/verdict/verdict.h"

namespace hone {
namespace {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

constexpr std::string_view kMagic = "hone-bundle ";
constexpr std::string_view kFirstLine = "hone-bundle 1\n";
constexpr size_t kLengthBytes = 4;
constexpr size_t kHashBytes = 32;

// Those between the first line and the hash.
StatusOr<std::string_view> RecordsOf(std::string_view bytes) {
  if (!bytes.starts_with(kMagic)) return BadInput("it is not a bundle");
  const std::string_view line =
      bytes.substr(0, bytes.find_first_not_of("0123456789", kMagic.size()) + 1);
  if (line.ends_with('\r'))
    return BadInput("the bundle is damaged: its line ends were changed; copy it as a binary file");
  if (line.ends_with('\n') && line.size() >= kFirstLine.size() && line != kFirstLine)
    return BadInput("it is a bundle of a newer Hone; upgrade");
  if (line == kFirstLine && bytes.size() >= kFirstLine.size() + kHashBytes) {
    const std::string_view hashed = bytes.substr(0, bytes.size() - kHashBytes);
    if (bytes.ends_with(Hash(hashed))) return hashed.substr(kFirstLine.size());
  }
  return BadInput("the bundle is damaged or cut short; copy or export it again");
}

Status ForEachPart(std::string_view records,
                   const std::function<Status(v1::BundlePart&, std::string_view record)>& visit) {
  for (v1::BundlePart part; !records.empty();) {
    uint32_t length = UINT32_MAX;
    if (records.size() >= kLengthBytes) {
      CodedInputStream::ReadLittleEndian32FromArray(
          reinterpret_cast<const uint8_t*>(records.data()), &length);
      records.remove_prefix(kLengthBytes);
    }
    if (length > std::min<size_t>(records.size(), INT32_MAX) ||
        !part.ParseFromArray(records.data(), static_cast<int>(length)))
      return BadInput("the bundle has a record that cannot be read");
    HONE_RETURN_IF_ERROR(visit(part, records.substr(0, length)));
    records.remove_prefix(length);
  }
  return OkStatus();
}

// An artifact, whose content stays where it is in the bundle.
struct Packed {
  v1::Artifact artifact;
  std::vector<std::string_view> pieces = {};

  Status operator()(const Sink& sink) const {
    for (const std::string_view piece : pieces) HONE_RETURN_IF_ERROR(sink(piece));
    return OkStatus();
  }
};

}  // namespace

Status BundleWriter::Add(const Parcel& parcel) {
  v1::BundlePart part;
  for (const auto& [hash, image] : parcel.images) {
    if (!modules_.insert(hash).second) continue;
    part.set_image(image);
    HONE_RETURN_IF_ERROR(Put(part));
  }
  *part.mutable_entry() = parcel.entry;
  return Put(part);
}

Status BundleWriter::Add(const v1::Artifact& artifact, const Content& content) {
  v1::BundlePart part;
  *part.mutable_artifact() = artifact;
  HONE_RETURN_IF_ERROR(Put(part));
  return content([&](std::string_view piece) {
    part.set_content(std::string(piece));
    return Put(part);
  });
}

Status BundleWriter::Finish() {
  HONE_RETURN_IF_ERROR(Emit(""));
  return sink_(hasher_.Finish());
}

Status BundleWriter::Put(const v1::BundlePart& part) {
  std::string record(kLengthBytes, 0);
  part.AppendToString(&record);
  CodedOutputStream::WriteLittleEndian32ToArray(record.size() - kLengthBytes,
                                                reinterpret_cast<uint8_t*>(record.data()));
  return Emit(record);
}

Status BundleWriter::Emit(std::string_view bytes) {
  for (const std::string_view piece : {bytes_ == 0 ? kFirstLine : "", bytes}) {
    bytes_ += piece.size();
    if (bytes_ + kHashBytes > kMaxBundleBytes)
      return Error(Code::kResourceExhausted, "a bundle has at most 4 GiB; export less at a time");
    hasher_.Add(piece);
    HONE_RETURN_IF_ERROR(sink_(piece));
  }
  return OkStatus();
}

Status ReadBundle(std::string_view bytes, const std::function<Status(Parcel)>& visit,
                  const ArtifactVisitor& visit_artifact) {
  HONE_ASSIGN_OR_RETURN(const std::string_view records, RecordsOf(bytes));
  std::map<std::string, std::string> images;
  std::vector<Packed> artifacts;
  HONE_RETURN_IF_ERROR(ForEachPart(records, [&](v1::BundlePart& part, std::string_view record) {
    if (part.has_image()) images[Hash(part.image())] = part.image();
    if (part.has_content() && !artifacts.empty())
      artifacts.back().pieces.push_back(record.substr(record.size() - part.content().size()));
    if (part.has_artifact())
      return CheckArtifact(artifacts.emplace_back(Packed{part.artifact()}).artifact);
    return part.has_entry() ? CheckVerdict(part.entry().verdict()) : OkStatus();
  }));
  HONE_RETURN_IF_ERROR(ForEachPart(records, [&](v1::BundlePart& part, std::string_view) {
    if (!part.has_entry()) return OkStatus();
    Parcel parcel{std::move(*part.mutable_entry()), {}};
    for (const auto& [recipe, hash] : parcel.entry.finished().recipes()) {
      if (const auto image = images.find(hash); image != images.end()) parcel.images.insert(*image);
    }
    return visit(std::move(parcel));
  }));
  for (const Packed& packed : artifacts) {
    if (visit_artifact) HONE_RETURN_IF_ERROR(visit_artifact(packed.artifact, packed));
  }
  return OkStatus();
}

}  // namespace hone
