// The text of an epilogue, such as "h = acc + bias; gelu(h), h". docs/epilogues.md describes it.
#pragma once

#include <string>

#include "base/status.h"
#include "hone/v1/problem.pb.h"
#include "kernels/product/program.h"

namespace hone::kernels::product {

struct Notation {
  Program program;
  std::vector<std::string> inputs;  // By the program's terms, in order of appearance.
  // By output: the type that the text gives it.
  std::vector<std::optional<v1::DType>> casts = {std::nullopt};

  // It leaves room for the steps and terms of two scales.
  static StatusOr<Notation> Parse(std::string_view text);
};

// Takes an operation that is written as a call.
std::string_view FunctionName(Op op);

}  // namespace hone::kernels::product
