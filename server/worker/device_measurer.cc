#include "server/worker/device_measurer.h"

#include "tuning/verdict/select.h"

namespace hone::server {

Status DeviceMeasurer::WithDevice(const std::function<Status()>& work) {
  HONE_ASSIGN_OR_RETURN(const Turns::Turn turn,
                        resources_.devices.turns().Take({device_}, Turns::Purpose::kMeasure));
  const ProcessPauser::Hold compilers =
      GpuIdIn(device_) == device_ ? nullptr : resources_.modules.Pause();
  const Clock::time_point start = Clock::now();
  const Status status = work();
  device_time_ += Clock::now() - start;
  return status;
}

}  // namespace hone::server
