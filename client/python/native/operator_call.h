// Calls of hone.torch's operators, whose rivals are written in Python.
#pragma once

#include <nanobind/nanobind.h>

#include "client/python/native/view.h"
#include "client/routing/call.h"

namespace hone::python {

// An operator on tensors of one layout.
struct Operation {
  // `problem` is a line of a workload file with all its tensors, or empty if it has none.
  Operation(std::string name, std::string refusal, const std::string& problem, int gpu,
            bool counts_host);

  std::string name;
  std::string refusal;
  int gpu;
  bool counts_host;  // As in LibraryCall.
  std::string operation;
  std::optional<routing::Problem> problem;  // Without its operation's name, and with no addresses.
};

// It is made and destroyed under the interpreter's lock, and takes that itself in between. All that
// it is given must outlive it. `rival` and `new_output` return a tensor, or a tuple of them.
class OperatorCall final : public routing::LibraryCall {
 public:
  OperatorCall(const Operation& operation, TensorClasses& classes, const nanobind::tuple& inputs,
               nanobind::handle rival, nanobind::handle new_output);

  void RunRival() override;
  bool AllocateOutputs() override;
  std::shared_ptr<char> Allocate(int64_t bytes) override;
  void* stream() const override { return stream_; }

  const nanobind::object& output() const { return output_; }

 private:
  void* AddressOf(nanobind::handle tensor) const;

  TensorClasses& classes_;
  nanobind::handle first_;
  nanobind::handle rival_;
  nanobind::handle new_output_;
  void* stream_ = nullptr;
  nanobind::object output_;
};

}  // namespace hone::python
