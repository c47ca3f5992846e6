// What a Connection's calls take and return, apart from the API's messages.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hone/v1/artifact.pb.h"
#include "hone/v1/messages.pb.h"

namespace hone {

// What Execute ran, and the bytes of each output as answer.problem() describes it.
struct Executed {
  v1::Answer answer;
  std::vector<std::string> outputs;
  bool shared = false;  // The tensors have passed through shared memory, and not in chunks.
};

// What Obtain has found. With neither an artifact nor a claim, the caller makes it for itself.
struct Obtained {
  std::optional<v1::Artifact> artifact;
  std::string content;
  std::shared_ptr<void> claim;  // While it lives, others wait for this caller's Deposit.
};

// The resident tensors that serve as a call's inputs: their names, by position.
using ResidentNames = std::map<int, std::string>;

}  // namespace hone
