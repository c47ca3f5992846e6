#include "kernels/measure/instruments_code.h"

#include "embedded/instruments.h"

namespace hone::kernels {

const FamilyCode& InstrumentsCode() {
  static const FamilyCode kCode{.operation = {},
                                .checksum = embedded::kChecksum,
                                .sources = embedded::Sources(),
                                .host_functions = {}};
  return kCode;
}

v1::Module InstrumentsModule() {
  v1::Module module;
  module.set_source("kernels/measure/instruments.cu");
  return module;
}

v1::Module CeilingsModule() {
  v1::Module module;
  module.set_source("kernels/measure/ceilings.cu");
  return module;
}

}  // namespace hone::kernels
