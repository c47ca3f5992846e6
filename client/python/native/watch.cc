#include "client/python/native/watch.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "client/python/native/errors.h"
#include "client/python/native/launch.h"

namespace hone::python {
namespace {

using internal::Argument;
using internal::Watch;

Watch::Stream StreamOf(int gpu, uintptr_t stream) {
  return gpu < 0 ? Watch::Stream() : std::bit_cast<kernels::Stream>(stream);
}

bool Covers(Watch& watch, const std::vector<std::optional<View>>& views, int gpu,
            uintptr_t stream) {
  const std::vector<Argument> tensors = ArgumentsOf(views);
  const auto look = [&] { return watch.Covers(tensors, StreamOf(gpu, stream)); };
  const OnGpu entered(gpu);
  return ValueOrRaise(gpu < 0 ? look() : Blocking(look));
}

}  // namespace

std::vector<Argument> ArgumentsOf(const std::vector<std::optional<View>>& views) {
  std::vector<Argument> tensors(views.size());
  for (size_t i = 0; i < views.size(); ++i) {
    const std::optional<View>& view = views[i];
    if (!view) continue;
    tensors[i] = {"", view->Span(), Argument::Role::kEither, static_cast<int>(view->itemsize)};
    if (view->shape.size() > 1 && view->shape[0] > 1)
      tensors[i].row_bytes = std::abs(view->strides[0]) * view->itemsize;
  }
  return tensors;
}

void DefineWatch(nb::module_& module) {
  nb::class_<Watch>(module, "Watch").def_prop_ro("places", &Watch::places).def("covers", Covers);
}

}  // namespace hone::python
