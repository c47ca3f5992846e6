#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <thread>
#include <vector>

#include "client/routing/call.h"

namespace hone::test {

// A library's softmax on the host, whose own kernel is as slow as it is told to be.
class RoutedSoftmax final : public routing::LibraryCall {
 public:
  RoutedSoftmax(int64_t rows, int64_t columns, std::chrono::microseconds delay = {})
      : columns_(columns), delay_(delay), x_(rows * columns), y_(x_.size()) {
    for (size_t i = 0; i < x_.size(); ++i) x_[i] = std::sin(static_cast<float>(i));
    name = "library::softmax";
    routing::Problem& problem = parts.at(part_count++);
    problem.operation = "softmax";
    problem.inputs = 1;
    for (std::vector<float>* values : {&x_, &y_})
      problem.slots.at(problem.count++) = {routing::Type::kF32, 2,           256, values->data(),
                                           {rows, columns},     {columns, 1}};
  }

  void RunRival() override {
    ++rival_runs_;
    by_hone_ = false;
    std::this_thread::sleep_for(delay_);
    std::ranges::copy(Expected(), y_.begin());
  }
  bool AllocateOutputs() override { return true; }
  void Finish() override { by_hone_ = true; }
  std::shared_ptr<char> Allocate(int64_t) override { return nullptr; }
  void* stream() const override { return nullptr; }

  bool by_hone() const { return by_hone_; }
  int rival_runs() const { return rival_runs_; }
  bool right() const {
    return std::ranges::equal(y_, Expected(),
                              [](float a, float b) { return std::abs(a - b) < 1e-6; });
  }

 private:
  std::vector<float> Expected() const {
    std::vector<float> y(x_.size());
    std::ranges::transform(x_, y.begin(), [](float x) { return std::exp(x); });
    for (auto row = y.begin(); row != y.end(); row += columns_) {
      const float sum = std::reduce(row, row + columns_);
      std::for_each(row, row + columns_, [&](float& value) { value /= sum; });
    }
    return y;
  }

  int64_t columns_;
  std::chrono::microseconds delay_;
  std::vector<float> x_;
  std::vector<float> y_;
  int rival_runs_ = 0;
  bool by_hone_ = false;
};

}  // namespace hone::test
