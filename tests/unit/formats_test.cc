#include "client/formats/npy.h"
#include "client/formats/workload.h"
#include "tests/support/check.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

TEST_CASE("A workload may have comments and any line ends") {
  const auto lines = Value(ParseWorkload(
      "\xef\xbb\xbf# head\r\n\r\nmatmul m=1\t n=2 # tail\rknn k=3 deterministic=true", "w"));
  REQUIRE(lines.size() == 2);
  CHECK(lines[0].origin == "w:3");
  CHECK(lines[0].problem.attributes().at("n") == "2");
  CHECK(lines[1].problem.numerics().deterministic());
}

TEST_CASE("A bad line of a workload is named") {
  CHECK_ERROR(ParseWorkload("matmul m=1\nmatmul m=1 m=2", "w"), kInvalidArgument,
              "w:2: m is given twice");
  CHECK_ERROR(ParseWorkload("matmul m", "w"), kInvalidArgument, "w:1: 'm' is not name=value");
  CHECK_ERROR(ParseWorkload("m=1", "w"), kInvalidArgument, "starts with its operation");
  CHECK_ERROR(ParseWorkload("# nothing", "w"), kInvalidArgument, "holds no problem");
}

TEST_CASE("A problem that is written with its tensors reads back") {
  const std::string text = "op a=[1] f32[] bf16[2,3]:[1,8]@16 -> i64[0,4] f16[5]@2 tf32=true";
  CHECK(ProblemText(Value(ParseProblem(text))) == text);
}

TEST_CASE("A badly written tensor is named") {
  for (const auto& [words, cause] : {std::pair("f33[2]", "'f33[2]': "),
                                     {"f32[2, 3]", "no spaces"},
                                     {"f32[2,]", "'f32[2,]': "},
                                     {"f32[-2]", "-2 is negative"},
                                     {"f32[2]:", "brackets"},
                                     {"f32[2]:[1,1]", "2 strides for 1"},
                                     {"f32[2]@0", "power of two"},
                                     {"f32[2]@2", "at least 4 bytes"},
                                     {"f32[2]x", "can follow"},
                                     {"f32[99999999,99999999]", "overflows"},
                                     {"f32[2] -> ->", "'->' is not name=value"}}) {
    CHECK_ERROR(ParseProblem(std::string("op ") + words), kInvalidArgument, cause);
  }
}

TEST_CASE("A .npy file reads back and every shorter part of it is refused") {
  const v1::Tensor tensor = Value(Canonical(MakeTensor(v1::DTYPE_F16, {2, 3})));
  const std::string file = Value(NpyHeader(tensor)) + "abcdefghijkl";
  const Array array = Value(ParseNpy(file));
  CHECK(TensorText(array.tensor) == "f16[2,3]");
  CHECK(array.bytes == "abcdefghijkl");
  for (size_t size = 0; size < file.size(); ++size)
    CHECK_ERROR(ParseNpy(file.substr(0, size)), kInvalidArgument, "truncated");
  CHECK_ERROR(ParseNpy(file + "m"), kInvalidArgument, "too long");
}

}  // namespace
}  // namespace hone::test
