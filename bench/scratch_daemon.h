#pragma once

#include <cstdlib>
#include <filesystem>
#include <functional>

#include "client/cpp/client.h"

namespace hone::bench {

// Runs a benchmark against a daemon with an empty store, and returns the program's exit status.
inline int WithScratchDaemon(const std::function<Status(const Config&, Client&)>& measure) {
  std::string folder = "/tmp/hone-bench-XXXXXX";
  const auto run = [&]() -> Status {
    if (mkdtemp(folder.data()) == nullptr) return SystemError("cannot make a folder");
    HONE_ASSIGN_OR_RETURN(
        const Config config,
        LoadConfig(
            {.file = {}, .settings = {"cache.location=."}, .variables = {}, .directory = folder}));
    HONE_ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, Client::Connect(config));
    const Status status = measure(config, *client);
    client->connection().Stop().IgnoreError();
    return status;
  };
  const Status status = run();
  std::filesystem::remove_all(folder);
  if (!status.ok()) fmt::print(stderr, "{}\n", status.ToString());
  return status.ok() ? 0 : 1;
}

}  // namespace hone::bench
