#include "base/process_limits.h"

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <functional>

namespace hone {
namespace {

constexpr rlim_t kUsualStackBytes = 8 << 20;

rlim_t HardLimit(int resource) {
  rlimit limit{};
  getrlimit(resource, &limit);
  return limit.rlim_max;
}

void SetSoftLimit(int resource, rlim_t wanted) {
  const rlimit limit{std::min(wanted, HardLimit(resource)), HardLimit(resource)};
  setrlimit(resource, &limit);
}

}  // namespace

void LiftLimits() {
  cpu_set_t all;
  std::memset(&all, 0xff, sizeof all);  // Linux leaves out those that the cgroup lacks.
  sched_setaffinity(0, sizeof all, &all);
  const sched_param ordinary{};
  sched_setscheduler(0, SCHED_OTHER, &ordinary);
  setpriority(PRIO_PROCESS, 0, 0);
  for (const int resource : {RLIMIT_AS, RLIMIT_DATA, RLIMIT_FSIZE, RLIMIT_CPU, RLIMIT_NOFILE,
                             RLIMIT_NPROC, RLIMIT_MEMLOCK})
    SetSoftLimit(resource, RLIM_INFINITY);
  SetSoftLimit(RLIMIT_STACK, kUsualStackBytes);
  pthread_attr_t threads;  // Their stacks' size was taken from the limit when the program began.
  pthread_attr_init(&threads);
  pthread_attr_setstacksize(&threads, kUsualStackBytes);
  pthread_setattr_default_np(&threads);
  pthread_attr_destroy(&threads);
  umask(022);
}

HardLimits HardLimits::OfThisProcess() {
  const auto of = [](int resource) {
    return static_cast<int64_t>(std::min<rlim_t>(HardLimit(resource), kNone));
  };
  const int nice = getpriority(PRIO_PROCESS, 0);
  return {{of(RLIMIT_AS), of(RLIMIT_DATA), of(RLIMIT_FSIZE), of(RLIMIT_CPU),
           nice > 0 ? PRIO_MAX - nice : kNone}};
}

bool HardLimits::AreLooserThan(const HardLimits& others) const {
  return !std::ranges::equal(most, others.most, std::less_equal());
}

}  // namespace hone
