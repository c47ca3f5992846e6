#include "kernels/families/builtin.h"

#include "kernels/families/conv/family.h"
#include "kernels/families/matmul/family.h"
#include "kernels/families/source/family.h"

namespace hone {

Registry BuiltinFamilies() {
  Registry registry(source::NewFamily);
  registry.Add(matmul::NewFamily());
  registry.Add(conv::NewFamily());
  return registry;
}

}  // namespace hone
