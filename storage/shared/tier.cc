#include "storage/shared/tier.h"

#include "tuning/verdict/verdict.h"

namespace hone::storage {

VerdictRef RefOf(const v1::Verdict& verdict) {
  return {verdict.key().id(), DeviceTag(verdict.key().environment().model()), Precedence(verdict)};
}

std::string DeviceTag(const std::string& model) { return Hash(model).substr(0, 8); }

}  // namespace hone::storage
