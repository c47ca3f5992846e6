#include "storage/record.h"

#include <lz4.h>

#include <chrono>

#include "base/hash.h"
#include "tuning/text.h"

namespace hone {
namespace {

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

}  // namespace

int64_t UnixMilliseconds() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
}

Record::Record(const v1::Verdict& verdict, int64_t used)
    : id_(verdict.key().id()),
      revision_(verdict.revision()),
      setting_(SettingOf(verdict.key())),
      used_(used),
      pinned_(verdict.has_pin()) {
  const std::string whole = verdict.SerializeAsString();
  std::string both = HeadOf(verdict).SerializeAsString();
  head_size_ = static_cast<int>(both.size());
  whole_size_ = static_cast<int>(whole.size());
  const int room = LZ4_compressBound(whole_size_);
  both.resize(both.size() + room);
  LZ4_stream_t stream;
  LZ4_initStream(&stream, sizeof stream);
  LZ4_loadDict(&stream, both.data(), head_size_);
  const int packed =
      LZ4_compress_fast_continue(&stream, whole.data(), &both[head_size_], whole_size_, room, 1);
  bytes_ = both.substr(0, head_size_ + packed);
}

v1::Verdict Record::Head() const {
  v1::Verdict head;
  head.ParseFromArray(bytes_.data(), head_size_);
  return head;
}

v1::Verdict Record::Whole() const {
  std::string bytes(whole_size_, 0);
  LZ4_decompress_safe_usingDict(&bytes_[head_size_], bytes.data(),
                                static_cast<int>(bytes_.size()) - head_size_, whole_size_,
                                bytes_.data(), head_size_);
  v1::Verdict whole;
  whole.ParseFromString(bytes);
  return whole;
}

// Users write parts of the text, so it first goes through a hash that they cannot steer.
uint64_t Record::SettingOf(const v1::Key& key) { return Hash64(Hash(SettingText(key))); }

}  // namespace hone
