#include "server/serve/residents.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <ranges>

#include "base/numbers.h"
#include "tuning/problem/tensor.h"

namespace hone::server {
namespace {

Status NoResident(const std::string& name) {
  return Error(
      Code::kNotFound,
      "no tensor is resident as '{:.80}'; keep it first, and again after the daemon restarts",
      name);
}

}  // namespace

StatusOr<ResidentPtr> Residents::Begin(const v1::Resident& wanted, const User& user) {
  const std::string& name = wanted.name();
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("._-/").find(c) != std::string_view::npos;
  };
  if (name.empty() || name.size() > 128 || !std::ranges::all_of(name, is_plain))
    return BadInput("a resident's name is 1 to 128 letters, digits and any of ._-/");
  v1::Problem holder;
  v1::Tensor tensor = wanted.tensor();
  tensor.clear_alignment();
  HONE_ASSIGN_OR_RETURN(*holder.add_inputs(), Canonical(std::move(tensor)));
  const std::lock_guard lock(mutex_);
  HONE_RETURN_IF_ERROR(CheckOwner(name, user));
  HONE_RETURN_IF_ERROR(CheckRoom(name, SpanBytes(holder.inputs(0))));
  HONE_ASSIGN_OR_RETURN(SharedTensors memory, SharedTensors::Create(holder, INT64_MAX));
  return std::make_shared<const Resident>(++last_id_, holder.inputs(0), std::move(memory),
                                          user.name, wanted.shared());
}

Status Residents::Keep(const std::string& name, ResidentPtr resident, const User& user) {
  const std::lock_guard lock(mutex_);
  HONE_RETURN_IF_ERROR(CheckOwner(name, user));
  HONE_RETURN_IF_ERROR(CheckRoom(name, std::ssize(resident->bytes())));
  kept_[name].swap(resident);  // The old one is unmapped outside the lock.
  return OkStatus();
}

StatusOr<ResidentPtr> Residents::Find(const std::string& name, const User& user) const {
  const std::lock_guard lock(mutex_);
  const auto found = kept_.find(name);
  if (found == kept_.end()) return NoResident(name);
  if (!found->second->Serves(user))
    return Error(Code::kPermissionDenied, "another user keeps '{}', and has not shared it", name);
  return found->second;
}

Status Residents::Drop(const std::string& name, const User& user) {
  HONE_ASSIGN_OR_RETURN(const ResidentPtr unmapped_outside_the_lock, Find(name, user));
  const std::lock_guard lock(mutex_);
  HONE_RETURN_IF_ERROR(CheckOwner(name, user));
  kept_.erase(name);
  return OkStatus();
}

v1::ListResidentsResponse Residents::List(const User& user) const {
  v1::ListResidentsResponse list;
  const std::lock_guard lock(mutex_);
  for (const auto& [name, resident] : kept_) {
    if (!resident->Serves(user)) continue;
    v1::Resident& entry = *list.add_residents();
    entry.set_shared(resident->shared);
    entry.set_name(name);
    *entry.mutable_tensor() = resident->tensor;
  }
  return list;
}

std::vector<uint64_t> Residents::Ids() const {
  const std::lock_guard lock(mutex_);
  std::vector<uint64_t> ids(kept_.size());
  std::ranges::transform(std::views::values(kept_), ids.begin(), &Resident::id);
  return ids;
}

Status Residents::CheckOwner(const std::string& name, const User& user) const {
  const auto found = kept_.find(name);
  if (found == kept_.end() || found->second->owner == user.name || user.role == Role::kAdmin)
    return OkStatus();
  return Error(Code::kPermissionDenied, "another user keeps '{}'; choose another name", name);
}

Status Residents::CheckRoom(const std::string& name, int64_t bytes) const {
  if (kept_.size() >= kMost && !kept_.contains(name))
    return Error(Code::kResourceExhausted, "at most {} tensors can be resident; drop one", kMost);
  for (const auto& [other, resident] : kept_)
    bytes += other == name ? 0 : std::ssize(resident->bytes());
  if (bytes <= max_bytes_) return OkStatus();
  return Error(Code::kResourceExhausted,
               "the residents would take {} MiB, and server.max_resident_mib allows {}",
               CeilDiv(bytes, 1 << 20), max_bytes_ >> 20);
}

}  // namespace hone::server
