#include "kernels/families/builtin.h"

#include "kernels/families/source/family.h"
#include "listed/builtin.h"

namespace hone::kernels {

Registry BuiltinFamilies() {
  Registry registry(source::NewFamily);
  builtin::Register(registry);
  return registry;
}

}  // namespace hone::kernels
