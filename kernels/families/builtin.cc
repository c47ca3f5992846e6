#include "kernels/families/builtin.h"

#include "kernels/families/batchnorm/family.h"
#include "kernels/families/conv/family.h"
#include "kernels/families/knn/family.h"
#include "kernels/families/matmul/family.h"
#include "kernels/families/precision/family.h"
#include "kernels/families/rows/family.h"
#include "kernels/families/source/family.h"

namespace hone {

Registry BuiltinFamilies() {
  Registry registry(source::NewFamily);
  registry.Add(precision::WithPrecisions(matmul::NewFamily()));
  registry.Add(precision::WithPrecisions(conv::NewFamily()));
  for (auto& family : knn::NewFamilies()) registry.Add(std::move(family));
  for (auto& family : rows::NewFamilies()) registry.Add(std::move(family));
  registry.Add(batchnorm::NewFamily());
  return registry;
}

}  // namespace hone
