// The machine that the mock driver and the mock NVML show. The file "machine" beside them has it:
//
//   driver 12040             its CUDA version
//   card a 90                a card: one hexadecimal digit for its UUID, and its compute capability
//   instance b 90            a MIG instance of the last card
//
// Without that file, the driver does not start.
#pragma once

#include <dlfcn.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace hone::mock {

struct Gpu {
  char digit = 0;
  int compute_capability = 0;
  bool is_instance = false;
  std::vector<Gpu> instances;

  std::string Id() const {
    std::string id = is_instance ? "MIG" : "GPU";
    for (const size_t digits : {8, 4, 4, 4, 12}) id += '-' + std::string(digits, digit);
    return id;
  }
};

struct Machine {
  int driver = 13000;
  std::vector<Gpu> cards;
};

inline Machine ReadMachine() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&ReadMachine), &library);
  std::ifstream file(std::filesystem::path(library.dli_fname).replace_filename("machine"));
  Machine machine;
  for (std::string word; file >> word;) {
    if (word == "driver") {
      file >> machine.driver;
      continue;
    }
    Gpu& gpu = (word == "card" ? machine.cards : machine.cards.back().instances).emplace_back();
    gpu.is_instance = word != "card";
    file >> gpu.digit >> gpu.compute_capability;
  }
  return machine;
}

inline Machine& TheMachine() {
  static Machine machine = ReadMachine();
  return machine;
}

}  // namespace hone::mock
