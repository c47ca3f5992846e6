// A C++ function's candidates with one call's arguments.
#pragma once

#include <cstdlib>
#include <cstring>
#include <exception>
#include <set>
#include <tuple>

#include "client/cpp/tunable/collector.h"
#include "client/cpp/tunable/extents.h"
#include "client/cpp/tunable/side_effects.h"
#include "client/cpp/tunable/trial_argument.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/text.h"

namespace hone::internal {

// What a BoundFunctions needs of its Tunable. `Result` is a Status or a StatusOr.
template <typename Result, typename... Args>
struct Functions {
  using Run = std::function<Result(Args&...)>;

  // A strategy's function, and the object that holds its captures.
  struct Original {
    Run run;
    ByteRange captures;
  };

  std::vector<Entry> entries;
  std::function<bool(const v1::Strategy&)> admits;
  std::function<bool(const v1::Strategy&)> is_pure;
  std::function<Original(const v1::Strategy&)> original;
  std::function<Run(const v1::Strategy&)> copy;  // For its trials.
  std::function<Status()> check_captures;  // Fails if a copy can reach what its original does.
  std::function<std::vector<kernels::Buffer>(Args&...)>
      writes;  // Empty unless the caller has said.
  Surroundings surroundings;
};

// What the caller has declared as written, if it has, and the arguments that are tensors.
template <typename... Args>
std::vector<Argument> TensorsIn(const std::function<std::vector<kernels::Buffer>(Args&...)>& writes,
                                std::type_identity_t<Args&>... args) {
  std::vector<Argument> found;
  if (writes) {
    for (const kernels::Buffer& buffer : writes(args...))
      found.push_back({fmt::format("buffer {}", found.size() + 1), buffer});
  }
  int position = 0;
  [[maybe_unused]] const auto add = [&]<typename Arg>(Arg& argument) {
    ++position;
    if constexpr (Tensor<Arg>) {
      found.push_back(ArgumentOf(std::as_const(argument), fmt::format("argument {}", position)));
      if (writes || !(WritableView<Arg> || WritableReference<Arg>)) return;
      found.back().role = WritableView<Arg> ? Argument::Role::kOutput : Argument::Role::kOwned;
    }
  };
  (add.template operator()<Args>(args), ...);
  return found;
}

template <typename Result, typename... Args>
class BoundFunctions final : public BoundCandidates {
 public:
  // All of these must outlive it.
  explicit BoundFunctions(const Functions<Result, Args...>& functions, Args&... args)
      : functions_(functions), args_(args...) {}

  StatusOr<std::vector<Entry>> List() override { return functions_.entries; }
  StatusOr<bool> Admits(const v1::Strategy& strategy) override {
    return functions_.admits(strategy);
  }

  StatusOr<std::vector<Argument>> Arguments(const v1::Strategy&) override {
    if (!undoable_) undoable_ = CheckUndoable();
    HONE_RETURN_IF_ERROR(*undoable_);
    return std::apply([&](Args&... args) { return TensorsIn<Args...>(functions_.writes, args...); },
                      args_);
  }

  StatusOr<std::unique_ptr<BoundCandidates>> Duplicate(const Copier& copy) override {
    if (functions_.writes) return absl::UnimplementedError("what Writes names cannot be replaced");
    const auto twins = std::make_shared<std::tuple<Twin<Args>...>>(args_);
    Status status;
    auto duplicate = std::apply(
        [&](Twin<Args>&... each) {
          (status.Update(Detach(each, copy)), ...);
          return std::make_unique<BoundFunctions>(functions_, each...);
        },
        *twins);
    HONE_RETURN_IF_ERROR(status);
    duplicate->owned_ = twins;
    return duplicate;
  }

  void PoisonFreeMemory() override {
    constexpr size_t kBlocks = 8;  // More than malloc keeps of one size for a thread.
    for (const size_t bytes : result_bytes_) {
      std::vector<std::unique_ptr<char, decltype(&std::free)>> blocks;
      while (blocks.size() < (bytes < (size_t{16} << 20) ? kBlocks : 1)) {
        char* const block =
            blocks.emplace_back(static_cast<char*>(std::malloc(bytes)), &std::free).get();
        if (block != nullptr) std::memset(block, 0xff, bytes);
        asm volatile("" : : "r"(block) : "memory");  // Or the compiler would drop it all.
      }
    }
  }

  Status Run(const v1::Strategy& strategy) override {
    try {
      Function& function = copies_[StrategyText(strategy)];
      if (!function) function = functions_.copy(strategy);
      last_.emplace(Call(function));
    } catch (const std::exception& error) {
      return Raised(error.what());
    } catch (...) {
      return Raised("it threw something that is no std::exception");
    }
    const Status status = StatusOf(last_.value());  // NOLINT: it was just set.
    return status.ok() || absl::IsResourceExhausted(status) ? status : Raised(status.ToString());
  }

  bool NeedsRehearsal(const v1::Strategy& strategy) override {
    return !functions_.writes && !functions_.is_pure(strategy);
  }

  StatusOr<std::string> Rehearse(const v1::Strategy& strategy,
                                 const std::function<Status()>& undo) override {
    const auto function = functions_.original(strategy);
    const auto run = [&] {
      try {
        std::ignore = Call(function.run);
      } catch (...) {  // NOLINT(bugprone-empty-catch): its trial will tell of that.
      }
    };
    const auto prepare = [&] {
      ForEachArgument([]<typename Arg>(TrialArgument<Arg>& argument) {
        if constexpr (CopiedForTrials<Arg>) argument.SpoilOriginal();
      });
    };
    return EffectOf({prepare, run, undo, [&] { return SurroundingsOf(function.captures); }});
  }

  StatusOr<Results> LastResults() override {
    std::set<int> moved;
    int position = 0;
    ForEachArgument([&]<typename Arg>(TrialArgument<Arg>& argument) {
      ++position;
      if constexpr (CopyableReference<Arg>) collector_.Add(argument.value);
      if constexpr (CopiedForTrials<Arg>) {
        if (argument.has_moved()) moved.insert(position);
      }
    });
    constexpr bool kReturns = !std::is_same_v<Result, Status>;
    std::optional<Flag> flag;
    if constexpr (kReturns) {
      if (last_) flag = FlagOf(**last_);
      if (last_ && !flag) collector_.Add(**last_);
    }
    HONE_ASSIGN_OR_RETURN(Results results, collector_.Take());
    results.returned = kReturns && last_ && !flag;
    results.flag = flag;
    results.moved = std::move(moved);
    if constexpr (kReturns) {
      if (last_) results.form += PlaceOf(**last_);
    }
    for (const kernels::Buffer& buffer : results.buffers) {
      if (results.returned && !buffer.on_gpu && result_bytes_.size() < kMostResultSizes)
        result_bytes_.insert(buffer.bytes);
    }
    return results;
  }

  void Reset() override {
    last_.reset();
    if (given_) ForEachArgument([](auto& argument) { argument.Reset(); });
  }

 private:
  using Function = typename Functions<Result, Args...>::Run;

  static constexpr size_t kMostResultSizes = 16;

  static Status StatusOf(const Result& result) {
    if constexpr (std::is_same_v<Result, Status>) {
      return result;
    } else {
      return result.status();
    }
  }

  // The caller may write through a returned view, so it matters where in the arguments that lies.
  template <typename T>
  std::string PlaceOf(const T& result) {
    std::string place;
    const auto note = [&](Overlap at) {
      if (at.other == 0)
        place += fmt::format("at byte {} of argument {}.{} ", at.distance, at.holder, at.row);
    };
    if constexpr (WritableView<T>) {
      std::apply([&](auto&... given) { ForEachOverlap<T, Args...>(note, result, given.value...); },
                 Given());
    }
    return place;
  }

  Status CheckUndoable() const {
    return std::apply(
        [&](Args&... args) {
          constexpr std::array<bool, sizeof...(Args)> kIsCopied = {CopiedForTrials<Args>...};
          bool parts_them = false;
          ForEachOverlap<Args...>(
              [&](Overlap at) { parts_them |= kIsCopied[at.holder] || kIsCopied[at.other]; },
              args...);
          if (parts_them)
            return absl::FailedPreconditionError(
                "trials get a copy of a container, but another argument shares its memory; pass "
                "spans to work in place");
          if (functions_.writes) return OkStatus();
          if (!(IsOpaque<Args>(args) || ...)) return functions_.check_captures();
          return absl::FailedPreconditionError(
              "an argument's type does not say how to undo a run; declare what candidates write "
              "with Writes");
        },
        args_);
  }

  std::tuple<TrialArgument<Args>...>& Given() {
    if (given_) return *given_;
    return std::apply([&](Args&... args) -> auto& { return given_.emplace(args...); }, args_);
  }

  Result Call(const Function& function) {
    return std::apply([&](auto&... given) { return function(given.value...); }, Given());
  }

  void ForEachArgument(const auto& visit) {
    std::apply([&](auto&... given) { (visit(given), ...); }, Given());
  }

  // What a run may change is left out, since it may be a global's. What lies around a tensor is
  // watched, and so is what an object shares with its copy.
  Surroundings SurroundingsOf(ByteRange captures) {
    Surroundings around = functions_.surroundings;
    around.roots.push_back(captures);
    ForEachArgument([&]<typename Arg>(TrialArgument<Arg>& argument) {
      using Plain = std::remove_cvref_t<Arg>;
      if constexpr (CopyableReference<Arg>) {
        around.ignored.push_back(BytesOfObject(argument.value));
        around.owners.push_back(BytesOfObject(argument.value));
      }
      if constexpr (Tensor<Arg>) {
        const kernels::Buffer elements = ArgumentOf(std::as_const(argument.value), "").buffer;
        around.ignored.push_back(BytesAt(AddressOf(elements.data), elements.bytes));
      }
      if constexpr (WritableView<Arg> ||
                    (!Tensor<Arg> && std::is_class_v<Plain> && !HoldsOnlyNumbers<Plain>()))
        around.roots.push_back(BytesOfObject(argument.unchanged()));
    });
    return around;
  }

  const Functions<Result, Args...>& functions_;
  std::shared_ptr<void> owned_;  // A duplicate's arguments.
  std::tuple<Args&...> args_;
  std::optional<std::tuple<TrialArgument<Args>...>> given_;  // Only once something is to run.
  std::map<std::string, Function> copies_;                   // By the strategy's text.
  std::optional<Status> undoable_;
  std::optional<Result> last_;
  Collector collector_;
  std::set<size_t> result_bytes_;
};

}  // namespace hone::internal
