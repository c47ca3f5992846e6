// The commands of `hone`. Results go to standard output; main reports a failure.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/cpp/connection/connection.h"

namespace hone::cli {

// What the command line has said.
struct Invocation {
  Config config;
  bool json = false;
  std::vector<std::string> words;  // A problem, a file, or run's operation and inputs.
  std::vector<std::string> outputs;
  std::string device;
  std::string budget;
  std::string on_miss = "fail";
  std::string search;                // Empty if not given.
  std::vector<std::string> samples;  // Each "NAME=FILE".
  std::optional<double> rtol;
  std::optional<double> atol;
  std::string start_from;
  std::string format;
  std::vector<std::string> keys;
  std::string strategy;
  std::string operation;
  std::string family;
  std::string interval = "1s";
  std::optional<int64_t> count;
  int evaluations = 0;  // Zero if not given.
  int seeds = 21;
  bool force = false;
  bool warm = false;
  bool history = false;
  bool shared = false;
  bool route = false;
};

Status Tune(const Invocation& invocation, const Connection& daemon);
Status Lookup(const Invocation& invocation, const Connection& daemon);
Status Run(const Invocation& invocation, const Connection& daemon);
Status Keep(const Invocation& invocation, const Connection& daemon);
Status Drop(const Invocation& invocation, const Connection& daemon);
Status ListResidents(const Invocation& invocation, const Connection& daemon);
Status Explain(const Invocation& invocation, const Connection& daemon);
Status ReplayFile(const Invocation& invocation, const Connection& unused);
Status CountSpace(const Invocation& invocation, const Connection& unused);
Status ExportTrials(const Invocation& invocation, const Connection& daemon);
Status ExportBundle(const Invocation& invocation, const Connection& daemon);
Status Import(const Invocation& invocation, const Connection& daemon);
Status Backup(const Invocation& invocation, const Connection& daemon);
Status Pin(const Invocation& invocation, const Connection& daemon);
Status Unpin(const Invocation& invocation, const Connection& daemon);
Status Forget(const Invocation& invocation, const Connection& daemon);
Status List(const Invocation& invocation, const Connection& daemon);
Status Stats(const Invocation& invocation, const Connection& daemon);
Status Profile(const Invocation& invocation, const Connection& daemon);
Status Top(const Invocation& invocation, const Connection& daemon);
Status Doctor(const Invocation& invocation, const Connection& daemon);
Status Ping(const Invocation& invocation, const Connection& daemon);
Status Devices(const Invocation& invocation, const Connection& daemon);
Status Stop(const Invocation& invocation, const Connection& daemon);

}  // namespace hone::cli
