#include "kernels/product/program.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <tuple>

namespace hone::kernels::product {
namespace {

// Marks the steps on which the marked ones depend.
void MarkOperands(const Program& program, std::vector<bool>& marked) {
  for (size_t i = program.steps.size(); i-- > 0;) {
    const Step& step = program.steps[i];
    const std::array operands = {step.a, step.b, step.c};
    for (const int operand : std::span(operands).first(marked[i] ? OperandsOf(step.op) : 0))
      marked[operand] = true;
  }
}

}  // namespace

int Program::Add(Op op, int a, int b, int c) {
  return Add({op, static_cast<u16>(a), static_cast<u16>(b), static_cast<u16>(c)});
}

int Program::AddTerm(int number) {
  return Add({.op = Op::kTerm, .detail = static_cast<u64>(number)});
}

int Program::AddConstant(double value) {
  return Add({.op = Op::kConstant, .detail = std::bit_cast<u64>(value)});
}

int Program::Add(const Step& step) {
  const auto fields = [](const Step& s) { return std::tuple(s.op, s.a, s.b, s.c, s.detail); };
  const auto number = std::ranges::find(steps, fields(step), fields) - steps.begin();
  if (number == std::ssize(steps)) steps.push_back(step);
  return static_cast<int>(number);
}

bool Program::Has(Op op) const { return std::ranges::count(steps, op, &Step::op) > 0; }

Program Affine::ToProgram() const {
  Program p;
  std::optional<int> factor;
  if (has_alpha) factor = p.Add(Op::kAlpha);
  for (const std::optional<int> scale : {scale_a, scale_b}) {
    if (scale)
      factor = factor ? p.Add(Op::kMultiply, *factor, p.AddTerm(*scale)) : p.AddTerm(*scale);
  }
  int value = factor ? p.Add(Op::kMultiply, *factor, 0) : 0;
  if (addend) {  // As in BLAS, a beta of zero keeps even a NaN out.
    const int beta = p.Add(Op::kBeta);
    const int added = p.Add(Op::kAdd, value, p.Add(Op::kMultiply, beta, p.AddTerm(*addend)));
    value = p.Add(Op::kWhere, p.Add(Op::kUnequal, beta, p.AddConstant(0)), added, value);
  }
  if (bias) value = p.Add(Op::kAdd, value, p.AddTerm(*bias));
  p.results = {activation ? p.Add(*activation, value) : value};
  return p;
}

bool UsesSum(const Program& program) {
  std::vector<bool> needed(program.steps.size());
  for (const int result : program.results) needed[result] = true;
  MarkOperands(program, needed);
  return needed[0];
}

bool KeepsNans(const Program& program) {
  return UsesSum(program) && std::ranges::none_of(program.steps, IsComparison, &Step::op);
}

std::vector<int> TermsThatShouldBePositive(const Program& program) {
  std::vector<bool> delicate(program.steps.size());
  for (const Step& step : program.steps) {
    if (step.op == Op::kLog || step.op == Op::kSqrt || step.op == Op::kRsqrt)
      delicate[step.a] = true;
    if (step.op == Op::kDivide) delicate[step.b] = true;
  }
  MarkOperands(program, delicate);
  std::vector<int> terms;
  for (size_t i = 0; i < delicate.size(); ++i) {
    if (delicate[i] && program.steps[i].op == Op::kTerm)
      terms.push_back(static_cast<int>(program.steps[i].detail));
  }
  return terms;
}

}  // namespace hone::kernels::product
