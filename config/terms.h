// What a client expects of its daemon. It travels with the calls, so that it also reaches a daemon
// that has taken another's place.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/process_limits.h"
#include "config/settings.h"

namespace hone {

inline constexpr const char* kTermsHeader = "hone-terms";

// Each setting's name, and a digest of its value: a value may be long, or a secret.
using Digests = std::map<std::string, std::string>;
Digests DigestsOf(const std::vector<DaemonSetting>& settings);

std::string DigestOfCompilers();  // This process's CC and CXX. Empty if it has neither.

struct Terms {
  static Terms Of(const Config& config, bool starts_daemon);

  // The header's value. Parse takes any text: what it cannot read is a setting that no daemon has.
  std::string Text() const;
  static Terms Parse(std::string_view text);

  Digests settings;            // Those of the daemon's that the client has chosen.
  bool starts_daemon = false;  // The client starts one if this one leaves,
  bool shapes_daemon = false;  // and gives it those settings,
  HardLimits limits;           // and these limits,
  Config::Standing standing;   // and these files,
  std::string compilers;       // and the CC and CXX that this is a digest of.
};

}  // namespace hone
