#include "server/resolve/check_results.h"

#include "tuning/problem/text.h"

namespace hone::server {

std::optional<v1::Trial> CheckResults::Find(const std::string& key,
                                            const v1::Strategy& strategy) const {
  const std::string text = StrategyText(strategy);
  std::unique_lock lock(mutex_);
  if (const v1::Trial* const known = recent_.Find(key + text)) return *known;
  lock.unlock();
  for (const v1::Trial& trial : store_.Trials(key)) {
    if (StrategyText(trial.strategy()) != text) continue;
    lock.lock();
    if (!trial.has_failure()) recent_.Put(key + text, trial);
    return trial;
  }
  return std::nullopt;
}

void CheckResults::Add(const std::string& key, const v1::Trial& trial) {
  store_.AddTrials(key, {&trial, 1});
  const std::lock_guard lock(mutex_);
  if (!trial.has_failure()) recent_.Put(key + StrategyText(trial.strategy()), trial);
}

}  // namespace hone::server
