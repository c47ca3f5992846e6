#include "kernels/families/builtin.h"

#include "kernels/families/batchnorm/family.h"
#include "kernels/families/conv/family.h"
#include "kernels/families/knn/family.h"
#include "kernels/families/matmul/family.h"
#include "kernels/families/rows/family.h"
#include "kernels/families/source/family.h"

namespace hone {

Registry BuiltinFamilies() {
  Registry registry(source::NewFamily);
  registry.Add(matmul::NewFamily());
  registry.Add(conv::NewFamily());
  for (auto& family : knn::NewFamilies()) registry.Add(std::move(family));
  for (auto& family : rows::NewFamilies()) registry.Add(std::move(family));
  registry.Add(batchnorm::NewFamily());
  return registry;
}

}  // namespace hone
