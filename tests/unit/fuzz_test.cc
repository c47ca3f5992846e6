#include <random>

#include "tests/fuzz/targets.h"
#include "tests/support/check.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

std::string Mutated(std::string input, std::minstd_rand& random) {
  constexpr std::array kWords = {"0", "-1",          "2147483648", "9223372036854775807",
                                 "[", "\xff\xff\x7f"};
  for (size_t edits = 1 + random() % 3; edits > 0 && !input.empty(); --edits) {
    const size_t at = random() % input.size();
    switch (random() % 5) {
      case 0: input[at] = static_cast<char>(random()); break;
      case 1: input[at] = static_cast<char>(input[at] ^ 1 << random() % 4); break;
      case 2: input.erase(at, 1 + random() % 8); break;
      case 3: input.insert(at, kWords[random() % kWords.size()]); break;
      default: input.insert(at, input.substr(random() % input.size(), random() % 16));
    }
  }
  return input;
}

TEST_CASE("Each fuzz target takes its seeds and outlasts a thousand mutations of them") {
  const google::protobuf::LogSilencer quiet;
  std::minstd_rand random(1);
  for (const auto& [name, target] : fuzz::Targets()) {
    for (const std::string& seed : target.seeds) {
      INFO(name << ": " << Harmless(seed));
      CHECK(target.read(seed) == OkStatus());
    }
    for (size_t i = 0; i < 1000; ++i) {
      const std::string input = Mutated(target.seeds[i % target.seeds.size()], random);
      INFO(name << ": " << Harmless(input));
      const Status status = target.read(input);
      CHECK((status.ok() || (status.code() != Code::kInternal && !status.message().empty())));
    }
  }
}

}  // namespace
}  // namespace hone::test
