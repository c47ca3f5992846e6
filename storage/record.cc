#include "storage/record.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <lz4.h>

#include <chrono>

#include "base/hash.h"
#include "tuning/problem/text.h"

namespace hone::storage {

v1::Verdict HeadOf(const v1::Verdict& whole) {
  v1::Verdict head;
  v1::Key& key = *head.mutable_key();
  key.set_id(whole.key().id());
  key.mutable_problem()->set_operation(whole.key().problem().operation());
  key.mutable_environment()->set_model(whole.key().environment().model());
  key.set_measured_by(whole.key().measured_by());
  key.set_owner(whole.key().owner());
  *head.add_ranking() = whole.ranking(0);
  *head.mutable_sizes() = whole.sizes();
  *head.mutable_origin() = whole.origin();
  *head.mutable_roofline() = whole.roofline();
  if (whole.has_pin()) *head.mutable_pin() = whole.pin();
  head.set_label(whole.label());
  head.set_form(whole.form());
  head.set_proxy(whole.proxy());
  head.set_revision(whole.revision());
  head.set_level(whole.level());
  head.set_default_time_us(whole.default_time_us());
  head.set_limit_us(whole.limit_us());
  head.set_tune_seconds(whole.tune_seconds());
  head.set_created_unix_seconds(whole.created_unix_seconds());
  head.set_incomplete(whole.incomplete());
  head.set_provisional(whole.provisional());
  head.set_constrained(whole.constrained());
  head.set_disturbed_tunes(whole.disturbed_tunes());
  return head;
}

int64_t UnixMilliseconds() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
}

std::string Serialised(const v1::Verdict& verdict) {
  std::string bytes(verdict.ByteSizeLong(), 0);
  google::protobuf::io::ArrayOutputStream array(bytes.data(), static_cast<int>(bytes.size()));
  google::protobuf::io::CodedOutputStream stream(&array);
  stream.SetSerializationDeterministic(true);
  verdict.SerializeWithCachedSizes(&stream);
  stream.Trim();
  return bytes;
}

Record::Record(const v1::Verdict& verdict, std::string_view whole, int64_t used)
    : id_(verdict.key().id()),
      bytes_(Serialised(HeadOf(verdict))),
      head_size_(static_cast<int>(bytes_.size())),
      whole_size_(static_cast<int>(whole.size())),
      revision_(verdict.revision()),
      form_(FormOf(verdict)),
      setting_(SettingOf(verdict.key())),
      used_(used),
      pinned_(verdict.has_pin()) {
  bytes_ += Pack(whole);
  bytes_.shrink_to_fit();
}

std::string Record::Pack(std::string_view bytes) const {
  const int size = static_cast<int>(bytes.size());
  std::string room(LZ4_compressBound(size), 0);
  LZ4_stream_t stream;
  LZ4_initStream(&stream, sizeof stream);
  LZ4_loadDict(&stream, bytes_.data(), head_size_);
  return room.substr(0, LZ4_compress_fast_continue(&stream, bytes.data(), room.data(), size,
                                                   static_cast<int>(room.size()), 1));
}

std::string Record::Unpack(std::string_view packed, size_t size) const {
  std::string bytes(size, 0);
  LZ4_decompress_safe_usingDict(packed.data(), bytes.data(), static_cast<int>(packed.size()),
                                static_cast<int>(size), bytes_.data(), head_size_);
  return bytes;
}

v1::Verdict Record::Head() const {
  v1::Verdict head;
  head.ParseFromArray(bytes_.data(), head_size_);
  return head;
}

v1::Verdict Record::Whole() const {
  v1::Verdict whole;
  whole.ParseFromString(Unpack(std::string_view(bytes_).substr(head_size_), whole_size_));
  return whole;
}

// Users write parts of the text, so it first goes through a hash that they cannot steer.
uint64_t Record::SettingOf(const v1::Key& key) { return Hash64(Hash(SettingText(key))); }

// A family's later version may count other sizes.
uint64_t Record::FormOf(const std::string& owner, const std::string& form, size_t sizes) {
  return Hash64(Hash(fmt::format("{}\n{} {}", owner, form, sizes)));
}

}  // namespace hone::storage
