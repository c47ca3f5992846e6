#include "kernels/launch/vendor.h"

#include "kernels/launch/gpus.h"

namespace hone::kernels {

StatusOr<VendorCopy> OpenVendorLibrary(
    std::initializer_list<const char*> files,
    const std::function<StatusOr<VendorCopy>(const SharedLibrary&)>& bind) {
  VendorCopy copy;
  const auto check = [&](bool for_all, const SharedLibrary& library) {
    HONE_ASSIGN_OR_RETURN(copy, bind(library));
    Status refusal;
    bool runs_on_some = false;
    for (const v1::Device& gpu : ListGpus().value_or(std::vector<v1::Device>())) {
      const Status runs = CheckRunsOn(gpu.environment(), copy.toolkit, copy.name);
      refusal.Update(runs);
      runs_on_some = runs_on_some || runs.ok();
    }
    return runs_on_some && !for_all ? OkStatus() : refusal;
  };
  if (!SharedLibrary::Open(files, std::bind_front(check, true)).ok())
    HONE_RETURN_IF_ERROR(SharedLibrary::Open(files, std::bind_front(check, false)).status());
  return copy;
}

std::string VendorVersionText(size_t number) {
  return fmt::format("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

}  // namespace hone::kernels
