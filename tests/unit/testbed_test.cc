// The worker's checks: what they catch, and what they cost in memory and in waits.
#include "kernels/measure/testbed.h"

#include <array>
#include <set>

#include "base/numbers.h"
#include "tests/support/gpu.h"
#include "tests/support/hopper.h"
#include "tests/support/random_conv.h"
#include "tests/support/random_knn.h"
#include "tests/support/random_matmul.h"
#include "tests/support/random_rows.h"
#include "tuning/problem/tensor.h"

namespace hone::test {
namespace {

ProblemInstance InstanceOn(const Rig& rig, const std::string& problem) {
  return rig.InstanceOf(Value(ParseProblem(problem)));
}

// A right row operation with one input, which then writes the f32 1 at an offset in a slot.
Launcher Scribbling(Rig& rig, const ProblemInstance& instance, int slot, int64_t offset,
                    int64_t workspace_bytes = 0) {
  const ProblemInstance one = InstanceOn(rig, "softmax f32[1]@4 -> f32[1]@4");
  v1::Plan plan = Value(instance.Plan(instance.MakeSpace()[0]));
  plan.set_workspace_bytes(workspace_bytes);
  v1::NestedStep& step = *plan.add_steps()->mutable_nested();
  *step.mutable_plan() = Value(one.Plan(one.MakeSpace()[0]));
  for (const int place : {0, slot, plan.alignments_size()}) step.add_places()->set_slot(place);
  step.mutable_places(1)->set_offset(offset);
  return rig.Load(plan, instance.code());
}

// The slabs start at the rows 0, 4 and 7, and a row of the output has a gap of one element.
void CheckThatOneStrayElementIsCaught(v1::DeviceKind kind) {
  Rig rig(kind);
  const ProblemInstance instance = InstanceOn(rig, "softmax f32[11,9] -> f32[11,9]:[10,1]");
  for (const int64_t slab_bytes : {int64_t{4} * 9 * 8, ProblemInstance::kSlabBytes}) {
    const std::unique_ptr<Testbed> testbed = rig.Open(instance, slab_bytes);
    const Launcher right = rig.Load(instance, instance.MakeSpace()[0]);
    const auto stray = [&](int slot, int64_t element) {
      return testbed->Verify(Scribbling(rig, instance, slot, 4 * element));
    };
    REQUIRE_OK(testbed->Verify(right));
    for (const int element : {0, 38, 40, 75, 80, 108, 108})
      CHECK_ERROR(stray(1, element), kDataLoss, ": 1 of 99 output elements differ");
    CHECK_ERROR(stray(1, 19), kDataLoss, "it wrote 4 bytes outside its output");
    REQUIRE_OK(testbed->Verify(right));
    CHECK(testbed->unharmed());
    CHECK_ERROR(stray(0, 98), kDataLoss, "it changed 1 elements of input 1");
    CHECK_ERROR(stray(1, 109), kDataLoss, "it wrote 4 bytes outside its output");
    CHECK_FALSE(testbed->unharmed());
  }
}

// Slabs of about a third, whose rows start at any alignment.
void CheckRandomProblemsInSlabs(v1::DeviceKind kind, int seeds) {
  Rig rig(kind);
  std::set<std::string> cut;
  const std::set<std::string> wanted = {"batchnorm", "conv", "knn", "matmul"};
  for (int seed = 0; seed < seeds || !std::ranges::includes(cut, wanted); ++seed) {
    REQUIRE(seed < 1000);
    Dice dice(seed);
    for (const ProblemInstance& instance :
         {rig.InstanceOf(RandomMatmul(dice, 40)), rig.InstanceOf(RandomConv(dice, 64, 8)),
          rig.InstanceOf(RandomSearch(dice, 20, 200)), rig.InstanceOf(RandomRows(dice, 2000)),
          RandomBatchNorm(seed, rig.environment()).instance}) {
      const int64_t slab_bytes = 3 * ElementCount(instance.problem().outputs(0));
      if (!instance.MakeReference(slab_bytes).slab) continue;
      if (!cut.insert(instance.problem().operation()).second && seed >= seeds) continue;
      rig.Verify({{instance, {instance.MakeSpace()[0]}}}, slab_bytes);
    }
  }
}

TEST_CASE("One stray element is caught in any slab after a right function has passed") {
  CheckThatOneStrayElementIsCaught(v1::DEVICE_KIND_CPU);
}
TEST_CASE("One stray element is caught in any slab after a right kernel has passed",
          "[gpu][testbed]") {
  CheckThatOneStrayElementIsCaught(NeedGpu());
}

TEST_CASE("Right functions pass in slabs") { CheckRandomProblemsInSlabs(v1::DEVICE_KIND_CPU, 150); }
TEST_CASE("Right kernels pass in slabs", "[gpu][testbed]") {
  CheckRandomProblemsInSlabs(NeedGpu(), 6);
}

TEST_CASE("A statistic is held to its own precision") {
  Rig rig(v1::DEVICE_KIND_CPU);
  const ProblemInstance instance =
      InstanceOn(rig, "rmsnorm rows=9 cols=64 dtype=bf16 statistics=true");
  const ProblemInstance nearly = InstanceOn(rig, instance.label() + " eps=1e-4");
  CHECK_ERROR(rig.Open(instance)->Verify(rig.Load(nearly, nearly.MakeSpace()[0])), kDataLoss,
              "9 of 9 output elements differ");
}

TEST_CASE("A check takes little more memory than the tensors") {
  Rig rig(v1::DEVICE_KIND_CPU);
  const ProblemInstance instance =
      InstanceOn(rig, GENERATE("matmul m=1024 n=1024 k=2", "matmul m=1024 n=1024 k=2 layout=tn",
                               "batchnorm rows=1024 cols=512 statistics=true"));
  rig.device().set_rules({.limit_bytes = 7 << 20});  // The tensors take 4 MiB, and so does f64.
  CHECK(rig.Open(instance, 256 << 10)->Verify(rig.Load(instance, instance.MakeSpace()[0])).ok());
}

TEST_CASE("A workspace grows within the memory limit and keeps its guard") {
  Rig rig(v1::DEVICE_KIND_CPU);
  rig.device().set_rules({.limit_bytes = 10 << 20});
  const ProblemInstance instance = InstanceOn(rig, "softmax rows=2 cols=9");
  const std::unique_ptr<Testbed> testbed = rig.Open(instance);
  const Launcher small = Scribbling(rig, instance, 2, 1024, 6 << 20);
  REQUIRE_OK(testbed->Verify(small));
  REQUIRE_OK(testbed->Verify(Scribbling(rig, instance, 2, 6 << 20, 8 << 20)));
  REQUIRE_OK(testbed->Verify(small));
  CHECK_ERROR(testbed->Verify(Scribbling(rig, instance, 2, 0, 20 << 20)), kResourceExhausted,
              "memory_limit_mib");
  REQUIRE_OK(testbed->Time(std::array{&small}, false));
  CHECK_ERROR(testbed->Verify(Scribbling(rig, instance, 2, 1024, 1024)), kDataLoss,
              "it wrote 4 bytes outside its workspace");
}

// The CPU's instruments, with a count of what would be waits on a GPU.
class CountedInstruments final : public Instruments {
 public:
  explicit CountedInstruments(Device& cpu) : real_(Value(cpu.NewInstruments(""))) {}

  int TakeWaits() { return std::exchange(waits_, 0); }

  StatusOr<std::vector<Findings>> Run(std::span<const Sweep> sweeps) override {
    ++waits_;
    return real_->Run(sweeps);
  }
  Status Fill(const Sweep& sweep) override { return real_->Fill(sweep); }
  StatusOr<std::vector<double>> Time(std::span<const Launch> launches, bool warm,
                                     const Launch& reset) override {
    return real_->Time(launches, warm, reset);
  }
  StatusOr<bool> Contended() override { return real_->Contended(); }
  StatusOr<v1::Ceilings> Survey(const std::string& image) override { return real_->Survey(image); }

 private:
  std::unique_ptr<Instruments> real_;
  int waits_ = 0;
};

TEST_CASE("A check waits once unless its bits are new and it has slabs") {
  Rig rig(v1::DEVICE_KIND_CPU);
  const ProblemInstance instance = InstanceOn(rig, "softmax rows=12 cols=8");
  const int slabs = GENERATE(1, 3);
  const Reference reference = instance.MakeReference(12 * 8 * 8 / slabs);
  CountedInstruments instruments(rig.device());
  const auto testbed = Value(Testbed::Open(rig.device(), instruments, instance.problem(),
                                           rig.Load(reference.plan, instance.code()),
                                           reference.checks, false, reference.slab));
  const Launcher candidate = rig.Load(instance, instance.MakeSpace()[0]);
  REQUIRE_OK(testbed->Verify(candidate));
  CHECK(instruments.TakeWaits() == (slabs == 1 ? 2 : 8));
  REQUIRE_OK(testbed->Verify(candidate));
  CHECK(instruments.TakeWaits() == 2);
}

TEST_CASE("A digest changes with any bit and with the order of chunks") {
  alignas(Chunk) std::array<u8, 53> bytes{};
  bytes[0] = 1;
  const auto digest = [&] {
    const Findings found =
        SweepPart({.kind = Sweep::kDigest, .data = bytes.data(), .count = std::ssize(bytes)}, 0, 1);
    return std::pair(found.digest_low, found.digest_high);
  };
  std::set digests = {digest()};
  for (size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    bytes[bit / 8] ^= 1 << bit % 8;
    digests.insert(digest());
    bytes[bit / 8] ^= 1 << bit % 8;
  }
  std::swap(bytes[0], bytes[16]);
  digests.insert(digest());
  CHECK(digests.size() == 8 * bytes.size() + 2);
}

TEST_CASE("A vocabulary's product and its gradients are checked in little memory",
          "[gpu][alone][testbed]") {
  Rig rig(NeedGpu());
  rig.device().set_rules({.limit_bytes = 2'750'000'000});
  for (const char* sizes : {"m=16384 n=30522 k=768 layout=nt", "m=16384 n=768 k=30522 layout=nn",
                            "m=30522 n=768 k=16384 layout=tn"}) {
    const ProblemInstance instance = InstanceOn(rig, fmt::format("matmul dtype=bf16 {}", sizes));
    const std::unique_ptr<Testbed> testbed = rig.Open(instance);
    const Launcher candidate = rig.Load(instance, instance.MakeSpace()[0]);
    CAPTURE(sizes);
    for (int verified = 0; verified < 2; ++verified) REQUIRE_OK(testbed->Verify(candidate));
  }
}

}  // namespace
}  // namespace hone::test
