#include "client/cpp/tunable/write_guard.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

namespace hone::internal {
namespace {

std::atomic<WriteGuard*>& RaisedGuard() {
  static constinit std::atomic<WriteGuard*> raised = nullptr;
  return raised;
}

ByteRange PagesOf(ByteRange range) {
  const uintptr_t page = getpagesize();
  const uintptr_t begin = BeginOf(range) & -page;
  return BytesAt(begin, ((EndOf(range) + page - 1) & -page) - begin);
}

void Protect(ByteRange range, int rights) {
  const ByteRange pages = PagesOf(range);
  mprotect(std::bit_cast<void*>(BeginOf(pages)), pages.size(), rights);
}

}  // namespace

void WriteGuard::Raise() {
  RaisedGuard() = this;
  for (const ByteRange range : variables_) Protect(range, PROT_READ);
}

void WriteGuard::Lower() {
  for (const ByteRange range : variables_) Protect(range, PROT_READ | PROT_WRITE);
  RaisedGuard() = nullptr;
}

bool WriteGuard::Lets(const void* address) {
  WriteGuard* const guard = RaisedGuard();
  const auto holds = [&](ByteRange range) {
    return AddressOf(address) - BeginOf(range) < range.size();
  };
  if (guard == nullptr || std::ranges::none_of(guard->variables_, holds, PagesOf)) return false;
  const bool is_variable = std::ranges::any_of(guard->variables_, holds);
  (is_variable ? guard->has_caught_ : guard->may_have_missed_) = true;
  Protect(BytesAt(AddressOf(address), 1), PROT_READ | PROT_WRITE);
  return true;
}

}  // namespace hone::internal
