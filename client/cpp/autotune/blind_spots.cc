#include "client/cpp/autotune/blind_spots.h"

#include <algorithm>
#include <numeric>

#include "client/cpp/autotune/snapshot.h"

namespace hone::internal {
namespace {

// Writes a line's original rows to other places in it.
class Arranger {
 public:
  static StatusOr<Arranger> Over(kernels::Gauges& gauges, const Line& line) {
    Arranger made(gauges, line);
    for (const Line::Column& column : line.columns) {
      HONE_ASSIGN_OR_RETURN(Snapshot original, Snapshot::Take(gauges, column.rows));
      made.originals_.push_back(std::move(original));
    }
    return made;
  }

  int64_t length() const { return line_->length; }

  // To `count` places, from `place` on.
  Status Put(int64_t row, int64_t place, int64_t count = 1) const {
    for (size_t i = 0; i < originals_.size() && count > 0; ++i) {
      const int64_t step = line_->columns[i].step_bytes;
      const kernels::Buffer& rows = line_->columns[i].rows;
      const auto bytes_of = [&](int64_t some) { return rows.bytes - (length() - some) * step; };
      char* const first = static_cast<char*>(rows.data) + place * step;
      const auto* const original = static_cast<const char*>(originals_[i].buffer().data);
      HONE_RETURN_IF_ERROR(gauges_->Copy(first, original + row * step, bytes_of(1)));
      for (int64_t done = 1; done < count; done *= 2)
        HONE_RETURN_IF_ERROR(
            gauges_->Copy(first + done * step, first, bytes_of(std::min(done, count - done))));
    }
    return OkStatus();
  }

  Status Restore() const {
    for (size_t i = 0; i < originals_.size(); ++i)
      HONE_RETURN_IF_ERROR(originals_[i].Restore(line_->columns[i].rows));
    return OkStatus();
  }

 private:
  Arranger(kernels::Gauges& gauges, const Line& line) : gauges_(&gauges), line_(&line) {}

  kernels::Gauges* gauges_;
  const Line* line_;
  std::vector<Snapshot> originals_;
};

// With copies of the filler in all places on one side of it, the result changes when that replaces
// it too.
struct Decider {
  int64_t row = 0;
  int64_t filler = 0;
};

// By bisection. A filler that decides the result itself hides the others, so it tries several.
StatusOr<std::optional<Decider>> FindDecider(const Arranger& rows, const Witness& reference,
                                             bool from_last) {
  HONE_RETURN_IF_ERROR(reference.note());
  for (const int64_t share : {2, 3, 5}) {
    const int64_t filler = rows.length() / share;
    const auto matters = [&](int64_t replaced) -> StatusOr<bool> {
      HONE_RETURN_IF_ERROR(rows.Put(filler, from_last ? rows.length() - replaced : 0, replaced));
      const StatusOr<bool> changed = reference.sees_change();
      HONE_RETURN_IF_ERROR(rows.Restore());
      return changed;
    };
    HONE_ASSIGN_OR_RETURN(const bool any_matters, matters(rows.length()));
    if (!any_matters) continue;
    int64_t idle = 0;
    for (int64_t enough = rows.length(); idle + 1 < enough;) {
      const int64_t middle = std::midpoint(idle, enough);
      HONE_ASSIGN_OR_RETURN(const bool changed, matters(middle));
      (changed ? enough : idle) = middle;
    }
    return Decider{from_last ? rows.length() - 1 - idle : idle, filler};
  }
  return std::nullopt;
}

// Those whose replacement changes no bit of the candidate's result.
StatusOr<std::vector<int64_t>> IdleEnds(const Arranger& rows, const Witness& candidate) {
  HONE_RETURN_IF_ERROR(candidate.note());
  std::vector<int64_t> idle;
  for (const int64_t end : {rows.length() - 1, int64_t{0}}) {
    HONE_RETURN_IF_ERROR(rows.Put(rows.length() / 2, end));
    HONE_ASSIGN_OR_RETURN(const bool changed, candidate.sees_change());
    HONE_RETURN_IF_ERROR(rows.Put(end, end));
    if (!changed) idle.push_back(end);
  }
  return idle;
}

// Whether the decider's row, at that end, makes a difference. The first places hold the filler.
StatusOr<bool> Notices(const Witness& witness, const Arranger& rows, Decider decider,
                       int64_t filled, int64_t end) {
  HONE_RETURN_IF_ERROR(rows.Put(decider.filler, 0, filled));
  HONE_RETURN_IF_ERROR(rows.Put(decider.row, end));
  HONE_RETURN_IF_ERROR(witness.note());
  HONE_RETURN_IF_ERROR(rows.Put(decider.filler, end));
  HONE_ASSIGN_OR_RETURN(const bool changed, witness.sees_change());
  HONE_RETURN_IF_ERROR(rows.Restore());
  return changed;
}

// Among fillers alone the row stands out most, but right candidates may break their ties otherwise.
// So that comes second. A row that decides by lying before another, as in a difference, comes last.
StatusOr<bool> IsIgnored(const Witnesses& witnesses, const Arranger& rows, Decider decider,
                         int64_t end) {
  const Decider reversed{decider.filler, decider.row};
  for (const auto& [its, filled] :
       {std::pair(decider, decider.row + 1), {decider, rows.length()}, {reversed, rows.length()}}) {
    HONE_ASSIGN_OR_RETURN(const bool seen, Notices(witnesses.candidate, rows, its, filled, end));
    if (seen) return false;
    HONE_ASSIGN_OR_RETURN(const bool matters, Notices(witnesses.reference, rows, its, filled, end));
    if (matters) return true;
  }
  return false;
}

// Sorted rows stay so if the other end's row fills all places but this end.
StatusOr<bool> NoticesInOrder(const Witness& witness, const Arranger& rows, int64_t end) {
  HONE_RETURN_IF_ERROR(rows.Put(rows.length() - 1 - end, 0, rows.length()));
  HONE_RETURN_IF_ERROR(witness.note());
  HONE_RETURN_IF_ERROR(rows.Put(end, end));
  HONE_ASSIGN_OR_RETURN(const bool changed, witness.sees_change());
  HONE_RETURN_IF_ERROR(rows.Restore());
  return changed;
}

struct Finding {
  bool always_matters = false;  // The candidate sees both ends as they are.
  std::optional<int64_t> ignored = {};
};

StatusOr<Finding> Examine(const Arranger& rows, const Witnesses& witnesses) {
  HONE_ASSIGN_OR_RETURN(const std::vector<int64_t> ends, IdleEnds(rows, witnesses.candidate));
  if (ends.empty()) return Finding{.always_matters = true};
  // A minimum and a maximum each have their own.
  for (const bool from_last : {false, true}) {
    HONE_ASSIGN_OR_RETURN(const auto decider, FindDecider(rows, witnesses.reference, from_last));
    if (!decider) break;
    for (const int64_t end : ends) {
      HONE_ASSIGN_OR_RETURN(const bool ignored, IsIgnored(witnesses, rows, *decider, end));
      if (ignored) return Finding{.ignored = end};
    }
  }
  return Finding();
}

StatusOr<Finding> ExamineInOrder(const Arranger& rows, const Witnesses& witnesses) {
  for (const int64_t end : {rows.length() - 1, int64_t{0}}) {
    HONE_ASSIGN_OR_RETURN(const bool seen, NoticesInOrder(witnesses.candidate, rows, end));
    if (seen) continue;
    HONE_ASSIGN_OR_RETURN(const bool matters, NoticesInOrder(witnesses.reference, rows, end));
    if (matters) return Finding{.ignored = end};
  }
  return Finding();
}

}  // namespace

StatusOr<std::string> FindBlindSpot(kernels::Gauges& gauges, std::span<const Argument> inputs,
                                    std::span<const Line> lines, const Witnesses& witnesses) {
  std::set<size_t> cleared;  // An input's first and last element are at the ends of all its axes.
  for (const Line& line : lines) {
    const auto is_cleared = [&](const auto& column) { return cleared.contains(column.input); };
    if (std::ranges::all_of(line.columns, is_cleared)) continue;
    HONE_ASSIGN_OR_RETURN(const Arranger rows, Arranger::Over(gauges, line));
    const StatusOr<Finding> found = (line.is_sorted ? ExamineInOrder : Examine)(rows, witnesses);
    HONE_RETURN_IF_ERROR(rows.Restore());
    if (absl::IsAborted(found.status())) continue;
    HONE_RETURN_IF_ERROR(found.status());
    if (const std::optional<int64_t> end = found->ignored)
      return fmt::format("it ignores the {} element or row of {}", *end == 0 ? "first" : "last",
                         inputs[line.columns[0].input].name);
    for (const Line::Column& column : line.columns) {
      if (found->always_matters && column.is_every_element) cleared.insert(column.input);
    }
  }
  return "";
}

}  // namespace hone::internal
