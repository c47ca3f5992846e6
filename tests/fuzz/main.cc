// libFuzzer's entry points. FUZZ_TARGET names the target, and the first argument is its corpus.
#include <google/protobuf/stubs/logging.h>

#include "base/files.h"
#include "tests/fuzz/targets.h"

namespace {

hone::fuzz::Target target;

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const char* const name = std::getenv("FUZZ_TARGET");
  const auto targets = hone::fuzz::Targets();
  if (name == nullptr || !targets.contains(name) || *argc < 2) {
    for (const auto& entry : targets) fmt::print("{}\n", entry.first);
    std::exit(name == nullptr ? 0 : 2);
  }
  target = targets.at(name);
  const std::filesystem::path corpus = (*argv)[1];
  for (size_t i = 0; i < target.seeds.size() && is_directory(corpus); ++i)
    hone::WriteFile(corpus / fmt::format("seed{}", i), {target.seeds[i]}).IgnoreError();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const google::protobuf::LogSilencer quiet;
  target.read({data, size}).IgnoreError();
  return 0;
}
