#include "server/worker/device_measurer.h"

#include "tuning/verdict/select.h"

namespace hone {

worker::Request ComputeResources::RequestFor(const std::string& device) const {
  worker::Request request;
  request.set_device(device);
  request.set_memory_limit_bytes(in_background ? devices.BackgroundBytes(device)
                                               : devices.memory_limit_bytes());
  request.set_memory_reserve_bytes(devices.ReserveBytes(device));
  return request;
}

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

}  // namespace hone
