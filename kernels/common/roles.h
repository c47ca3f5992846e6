// Which of a problem's inputs is which. The attribute `roles` names the last ones, as in
// "roles=bias,addend", and those before them go by their places.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "hone/v1/problem.pb.h"

namespace hone::kernels {

// An operation's roles.
struct Signature {
  std::vector<std::string> required;       // These come first, in this order.
  std::vector<std::string> optional = {};  // Further inputs with no name take these in turn.
  std::vector<std::string> by_name = {};   // Only an input that is named takes one of these.
};

class Roles {
 public:
  // Fails, and says why, unless each input has a role of its own and each required role an input.
  static StatusOr<Roles> Of(const v1::Problem& problem, const Signature& signature);

  // For Describe: the same, and it gives the attribute the one spelling that equal problems share.
  // That is none at all, if the inputs' places say as much.
  static StatusOr<Roles> Settle(v1::Problem& problem, const Signature& signature);

  // The input's slot, if there is one.
  std::optional<int> operator[](std::string_view role) const;

  std::string_view OfSlot(int slot) const { return by_slot_.at(slot); }

 private:
  std::vector<std::string> by_slot_;
};

}  // namespace hone::kernels
