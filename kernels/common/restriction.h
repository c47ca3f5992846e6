#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "tuning/family/space.h"

namespace hone::kernels {

// The strategies that a problem's attribute `only` admits: "NAME", or "NAME,parameter=value,...".
class Restriction {
 public:
  // Whether the attribute is absent or has such a value, for a family with these names of
  // strategies.
  static Status Check(const v1::Problem& problem, std::span<const std::string_view> names);

  explicit Restriction(const v1::Problem& problem, Breadth breadth = Breadth::kLikely);

  bool any() const { return !name_.empty(); }
  bool whole() const { return breadth_ == Breadth::kWhole; }  // No estimate rules anything out.
  // A kind of strategy must list all of its members, since any of them may be wanted.
  bool wants_all() const { return whole() || !values_.empty(); }
  bool Admits(std::string_view name) const { return !any() || name == name_; }
  bool Admits(const v1::Strategy& strategy) const;

 private:
  Breadth breadth_;
  std::string name_;
  std::vector<std::pair<std::string, std::string>> values_;
};

}  // namespace hone::kernels
