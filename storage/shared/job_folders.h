#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "base/numbers.h"

namespace hone::storage {

// What jobs have agreed on, in a folder that their nodes mount. Not thread-safe.
//
// JOB/RUN/NAME/value holds one agreement. A run's time says when a node last kept it, and a job
// whose last run has fallen silent begins the next, so nodes that start together remove nothing of
// each other's.
class JobFolders {
 public:
  explicit JobFolders(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // As in Tier.
  StatusOr<std::string> Agree(const std::string& job, const std::string& name,
                              const std::string& proposal);
  Status Keep(const std::string& job);

 private:
  struct Run {
    std::filesystem::path folder;
    Clock::time_point kept;
  };

  StatusOr<std::filesystem::path> RunOf(const std::string& job);
  void RemoveEnded();

  const std::filesystem::path folder_;
  std::map<std::string, Run> runs_;  // By job.
  Clock::time_point swept_;
};

}  // namespace hone::storage
