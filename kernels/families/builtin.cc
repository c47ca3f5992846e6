#include "kernels/families/builtin.h"

#include "kernels/families/matmul/family.h"

namespace hone {

Registry BuiltinFamilies() {
  Registry registry;
  registry.Add(matmul::NewFamily());
  return registry;
}

}  // namespace hone
