#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "hone/v1/verdict.pb.h"

namespace hone {

// The strategies that a problem's attribute `only` admits: "NAME", or "NAME,parameter=value,...".
class Restriction {
 public:
  // Whether the attribute is absent or has such a value, for a family with these names of
  // strategies.
  static Status Check(const v1::Problem& problem, std::span<const std::string_view> names);

  explicit Restriction(const v1::Problem& problem);

  bool any() const { return !name_.empty(); }
  bool has_values() const { return !values_.empty(); }
  bool Admits(std::string_view name) const { return !any() || name == name_; }
  bool Admits(const v1::Strategy& strategy) const;

 private:
  std::string name_;
  std::vector<std::pair<std::string, std::string>> values_;
};

}  // namespace hone
