// A candidate's function.
#pragma once

#include <functional>

#include "client/cpp/tunable/extents.h"
#include "client/cpp/tunable/reach.h"

namespace hone::internal {

// A std::function that still knows the type that it was made from.
template <typename Signature>
class Callable;

template <typename R, typename... Args>
class Callable<R(Args...)> {
  using Signature = R(Args...);

 public:
  template <std::convertible_to<std::function<Signature>> Function>
    requires(!std::is_same_v<Function, Callable>)
  Callable(Function function)  // NOLINT: it converts as std::function does.
      : captures_(SizesOf<const Function&>(function)),
        function_(std::move(function)),
        is_pure_(kIsPure<Function>),
        reaches_out_(&ReachesOutAs<Function>) {}

  const std::function<Signature>& function() const { return function_; }
  uint64_t captures() const { return captures_; }  // Of those that may be sizes or modes.
  bool is_pure() const { return is_pure_; }
  bool reaches_out() const { return reaches_out_(function_); }

 private:
  template <typename Function>
  static bool ReachesOutAs(const std::function<Signature>& held) {
    const auto* const original = held.template target<Function>();
    return original != nullptr ? ReachesOut(*original) : ReachesOut(held);
  }

  uint64_t captures_;
  std::function<Signature> function_;
  bool is_pure_;
  bool (*reaches_out_)(const std::function<Signature>&);
};

}  // namespace hone::internal
