#include "config/config.h"

#include <set>

#include "base/files.h"
#include "config/address.h"
#include "tests/support/scratch.h"

namespace hone::test {
namespace {

StatusOr<Config> Load(const Scratch& project, std::string_view file, Variables variables = {},
                      std::vector<std::string> settings = {}) {
  std::filesystem::create_directories(project / "src");
  REQUIRE_OK(WriteFile(project / "hone.toml", {file}));
  variables.emplace("HOME", "/home/someone");
  return LoadConfig({.file = {},
                     .settings = std::move(settings),
                     .variables = std::move(variables),
                     .directory = project / "src"});
}

TEST_CASE("A variable overrides the file and a flag overrides both") {
  const Scratch project;
  const char* const file = "[tuning]\nlevel = 'minimal'\ntrial_timeout = 2.5\n";
  const Variables variables = {{"HONE_LEVEL", "extensive"}};
  CHECK(Value(Load(project, file)).level == v1::LEVEL_MINIMAL);
  CHECK(Value(Load(project, file, variables)).level == v1::LEVEL_EXTENSIVE);
  const Config config = Value(Load(project, file, variables, {"tuning.level=full"}));
  CHECK(config.level == v1::LEVEL_FULL);
  CHECK(config.trial_timeout.count() == 2.5);
}

TEST_CASE("Each cache location leads to its own store and socket") {
  const Scratch project;
  const auto at = [&](const std::string& location) {
    return Value(Load(project, "", {{"HONE_CACHE_LOCATION", location}}));
  };
  CHECK(at("").store == "/home/someone/.cache/hone/hone.db");
  CHECK(at("local").store == project / ".hone/hone.db");
  CHECK(at("target").store == project / "build/hone/hone.db");
  CHECK(at("mine.db").store == project / "src/mine.db");
  CHECK(at("folder").store == project / "src/folder/hone.db");
  CHECK(at("folder/").store == project / "src/folder/hone.db");
  CHECK(Value(Load(project, "cache.location = 'mine.db'")).store == project / "mine.db");
  CHECK(Value(AddressOf(at("local"))) != Value(AddressOf(at("target"))));
  CHECK(Value(AddressOf(at("local"))) == Value(AddressOf(at("../.hone/hone.db"))));
}

TEST_CASE("A job's name comes from the launcher unless it is set") {
  const Scratch project;
  Variables variables;
  CHECK(Value(Load(project, "", variables)).job.empty());
  variables = {{"SLURM_JOB_ID", "7"}, {"SLURM_STEP_ID", "0"}};
  CHECK(Value(Load(project, "", variables)).job == "slurm 7.0");
  variables.insert(
      {{"TORCHELASTIC_RUN_ID", "none"}, {"MASTER_ADDR", "node"}, {"MASTER_PORT", "29500"}});
  CHECK(Value(Load(project, "", variables)).job == "torchrun none node:29500");
  variables["HONE_JOB"] = "mine";
  CHECK(Value(Load(project, "", variables)).job == "mine");
  variables["HONE_JOB"] =
      "\xdc"
      "bung\n2";
  CHECK(Value(Load(project, "", variables)).job == "\\xdc\\x62ung\\n2");
}

TEST_CASE("A job is local if its launcher says that it has one node and one set of cards") {
  const Scratch project;
  const auto is_local = [&](const Variables& variables) {
    return Value(Load(project, "", variables)).job_is_local;
  };
  CHECK(is_local({{"SLURM_JOB_ID", "7"}}));
  CHECK(!is_local({{"SLURM_JOB_ID", "7"}, {"SLURM_STEP_NUM_TASKS", "2"}}));
  CHECK(!is_local({{"SLURM_JOB_ID", "7"}, {"HONE_JOB", "mine"}}));
  Variables torchrun = {
      {"TORCHELASTIC_RUN_ID", "a"}, {"WORLD_SIZE", "8"}, {"LOCAL_WORLD_SIZE", "8"}};
  CHECK(is_local(torchrun));
  torchrun["WORLD_SIZE"] = "16";
  CHECK(!is_local(torchrun));
}

TEST_CASE("Each batch job and each container's set of cards has a socket of its own") {
  const Scratch project;
  const auto address = [&](const Variables& variables) {
    return Value(AddressOf(Value(Load(project, "", variables))));
  };
  const std::set addresses = {address({}), address({{"SLURM_JOB_ID", "1"}}),
                              address({{"SLURM_JOB_ID", "2"}}), address({{"PBS_JOBID", "1"}}),
                              address({{"NVIDIA_VISIBLE_DEVICES", "1"}})};
  CHECK(addresses.size() == 5);
  CHECK(address({{"NVIDIA_VISIBLE_DEVICES", "all"}, {"CUDA_VISIBLE_DEVICES", "1"}}) == address({}));
  CHECK(address({{"SLURM_JOB_ID", "1"}, {"SLURM_STEP_ID", "3"}}) ==
        address({{"SLURM_JOB_ID", "1"}}));
}

TEST_CASE("The variables that Kubernetes sets for a service are no settings") {
  const Scratch project;
  Variables variables = {{"HONE_LEVEL", "full"}};
  for (const std::string service : {"HONE", "HONE_POSTGRES"}) {
    for (const char* rest : {"_SERVICE_HOST", "_SERVICE_PORT", "_SERVICE_PORT_GRPC", "_PORT",
                             "_PORT_5432_TCP", "_PORT_5432_TCP_PORT", "_PORT_5432_TCP_ADDR"})
      variables[service + rest] = "10.0.0.1";
  }
  CHECK(Value(Load(project, "", variables)).level == v1::LEVEL_FULL);
  CHECK_ERROR(Load(project, "", {{"HONE_PORT", "1"}}), kInvalidArgument, "unknown variable");
}

TEST_CASE("Only a file system that is known to be local holds a live store") {
  const Scratch project;
  CHECK(Value(Load(project, "", {{"HONE_CACHE_LOCATION", "/dev/shm/new/a.db"}}))
            .network_store.empty());
  // Any kind that is not listed will do.
  const Config other = Value(Load(project, "", {{"HONE_CACHE_LOCATION", "/dev/pts/new/a.db"}}));
  CHECK(other.network_store == "/dev/pts/new/a.db");
  CHECK(other.store.native().starts_with("/tmp/"));
}

TEST_CASE("An unknown or invalid setting is named with its source") {
  const Scratch project;
  CHECK_ERROR(Load(project, "[tuning]\nlevle = 'full'"), kInvalidArgument,
              "hone.toml:2: unknown setting 'tuning.levle'");
  CHECK_ERROR(Load(project, "[log]\ndetail = ['full']"), kInvalidArgument,
              "hone.toml:2: log.detail");
  CHECK_ERROR(Load(project, "[log"), kInvalidArgument, "hone.toml:1");
  CHECK_ERROR(Load(project, "", {{"HONE_LEVLE", "full"}}), kInvalidArgument,
              "unknown variable HONE_LEVLE");
  CHECK_ERROR(Load(project, "", {{"HONE_LEVEL", "most"}}), kInvalidArgument,
              "HONE_LEVEL: tuning.level: 'most'");
  CHECK_ERROR(Load(project, "", {}, {"tuning.trial_timeout=-1s"}), kInvalidArgument,
              "tuning.trial_timeout");
  CHECK_ERROR(Load(project, "", {}, {"server.address=nowhere"}), kInvalidArgument,
              "neither unix:PATH nor HOST:PORT");
}

}  // namespace
}  // namespace hone::test
