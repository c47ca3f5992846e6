#include "storage/shared/job_folders.h"

#include <fstream>
#include <random>

#include "base/files.h"
#include "storage/shared/file_times.h"
#include "storage/shared/tier.h"

namespace hone::storage {
namespace {

namespace fs = std::filesystem;

constexpr Seconds kEndedJobsLast{3600};

int64_t LastRunIn(const fs::path& job) {
  int64_t last = 0;
  std::error_code ignored;
  for (const fs::directory_entry& run : fs::directory_iterator(job, ignored))
    last = std::max(last, ParseCount(run.path().filename().native()).value_or(0));
  return last;
}

}  // namespace

// A folder cannot be renamed over one that holds a file, so the first proposal stays.
StatusOr<std::string> JobFolders::Agree(const std::string& job, const std::string& name,
                                        const std::string& proposal) {
  HONE_ASSIGN_OR_RETURN(const fs::path run, RunOf(job));
  if (proposal.empty()) return ReadFile(run / name / "value").value_or("");
  const fs::path draft = run / fmt::format("{}.{:08x}", name, std::random_device()());
  std::error_code error;
  fs::create_directory(draft, error);
  std::ofstream file(draft / "value", std::ios::binary);
  (file << proposal).flush();
  file.close();
  if (file && rename(draft.c_str(), (run / name).c_str()) == 0) return proposal;
  fs::remove_all(draft, error);
  return ReadFile(run / name / "value");
}

Status JobFolders::Keep(const std::string& job) {
  HONE_ASSIGN_OR_RETURN(const fs::path run, RunOf(job));
  Touch(run);
  runs_[job].kept = Clock::now();
  if (swept_ == Clock::time_point() || Clock::now() - swept_ > kEndedJobsLast) RemoveEnded();
  return OkStatus();
}

StatusOr<fs::path> JobFolders::RunOf(const std::string& job) {
  std::erase_if(runs_, [](const auto& run) {
    return Clock::now() - run.second.kept > Tier::kLeaseSilence / 2;
  });
  if (const auto known = runs_.find(job); known != runs_.end()) return known->second.folder;

  std::error_code error;
  fs::create_directories(folder_ / job, error);
  const int64_t last = LastRunIn(folder_ / job);
  fs::path run = folder_ / job / std::to_string(last);
  if (AgeOf(run, folder_).value_or(Seconds::max()) > Tier::kLeaseSilence)
    run.replace_filename(std::to_string(last + 1));
  fs::create_directory(run, error);
  if (error)
    return Error(Code::kUnavailable, "cannot create {}: {}", run.string(), error.message());
  Touch(run);
  runs_[job] = {run, Clock::now()};
  return run;
}

void JobFolders::RemoveEnded() {
  swept_ = Clock::now();
  std::error_code ignored;
  for (const fs::directory_entry& job : fs::directory_iterator(folder_, ignored)) {
    for (const fs::directory_entry& run : fs::directory_iterator(job, ignored)) {
      if (AgeOf(run, folder_) > kEndedJobsLast) fs::remove_all(run, ignored);
    }
    if (AgeOf(job, folder_) > kEndedJobsLast) fs::remove(job, ignored);  // Only if it is empty.
  }
}

}  // namespace hone::storage
