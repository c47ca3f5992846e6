#include "kernels/measure/device.h"

#include "tests/support/check.h"

namespace hone::test {
namespace {

// Like a real card, it counts managed memory as free until that is touched.
class UntouchedCard final : public Device {
 public:
  Status Set(void*, unsigned char, int64_t) override { return OkStatus(); }
  Status QueueCopy(void*, const void*, int64_t) override { return OkStatus(); }
  Status Wait() override { return OkStatus(); }
  Stream stream() const override { return nullptr; }
  StatusOr<std::unique_ptr<Device>> NewSibling() const override { return OpenCpu(); }
  StatusOr<std::unique_ptr<Instruments>> NewInstruments(const std::string&) override {
    return absl::UnimplementedError("it has none");
  }

 private:
  StatusOr<int64_t> FreeBytes() const override { return 1000; }
  StatusOr<std::shared_ptr<char>> Claim(int64_t, MemoryKind) override {
    return std::make_shared<char>();
  }
};

TEST_CASE("Unified memory never adds up to more than the card has free") {
  UntouchedCard card;
  std::shared_ptr<char> first = Value(card.Allocate(600, MemoryKind::kUnified));
  CHECK_ERROR(card.Allocate(600, MemoryKind::kUnified), kResourceExhausted, "are not free");
  first.reset();
  CHECK(card.Allocate(600, MemoryKind::kUnified).ok());
}

}  // namespace
}  // namespace hone::test
