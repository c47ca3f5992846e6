#include "storage/batch.h"

namespace hone::storage {

Status Batch::WriteTo(Database& database) const {
  if (database.moved())
    return absl::FailedPreconditionError("it was removed or replaced, so stop the daemon");
  if (size() == 0) return OkStatus();
  return database.Transaction([&] {
    for (const Damage& damage : damages) HONE_RETURN_IF_ERROR(SetAside(database, damage));
    for (const auto& [recipe, image] : modules)
      HONE_RETURN_IF_ERROR(WriteModule(database, recipe, image));
    for (const auto& [key, trial] : trials) HONE_RETURN_IF_ERROR(WriteTrial(database, key, trial));
    for (const auto& [key, verdict, finished] : changes) {
      HONE_RETURN_IF_ERROR(verdict ? WriteVerdict(database, verdict->Whole(), verdict->used())
                                   : DeleteKey(database, key));
      if (finished) HONE_RETURN_IF_ERROR(WritePlans(database, key, *finished));
    }
    return OkStatus();
  });
}

void Batch::RemoveFirst(const Batch& written) {
  const auto remove = [](auto& ours, const auto& theirs) {
    ours.erase(ours.begin(), ours.begin() + std::ssize(theirs));
  };
  remove(damages, written.damages);
  remove(modules, written.modules);
  remove(trials, written.trials);
  remove(changes, written.changes);
}

}  // namespace hone::storage
