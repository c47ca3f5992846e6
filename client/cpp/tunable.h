// Chooses between C++ functions, once for all processes.
//
//   auto sort = hone::MakeTunable<void(std::span<int>)>(
//       "sort", [](auto x) { return hone::anchor(x.size()); });
//   sort.Add("quick", QuickSort).Add("radix", RadixSort);
//   absl::Status status = sort(numbers);
//
// or in one line, with the types taken from the call:
//
//   hone::Autotune("sort", key, hone::Named("quick", Quick), hone::Named("radix", Radix))(numbers);
#pragma once

#include <algorithm>
#include <typeinfo>

#include "client/cpp/arguments.h"
#include "client/cpp/autotuner.h"
#include "kernels/launch/gpus.h"
#include "tuning/trial.h"

namespace hone {

// One combination of a candidate's parameters. It refers to the strategy.
class Parameters {
 public:
  explicit Parameters(const v1::Strategy& strategy) : strategy_(strategy) {}
  int64_t operator[](const std::string& name) const { return ParameterOf(strategy_, name); }

 private:
  const v1::Strategy& strategy_;
};

namespace internal {

template <typename R>
struct Outcome : std::type_identity<StatusOr<R>> {};
template <typename T>
struct Outcome<StatusOr<T>> : std::type_identity<StatusOr<T>> {};
template <>
struct Outcome<Status> : std::type_identity<Status> {};
template <>
struct Outcome<void> : std::type_identity<Status> {};

}  // namespace internal

template <typename Signature, typename Generator>
class Tunable;

// In-place work is applied once: while candidates are measured, non-const references, std::span<T>
// and GpuSpan<T> are saved and restored. They and the result are compared with the first
// candidate's. A candidate fails by throwing, or by returning an error. Calls are thread-safe, and
// setting up is not.
template <typename R, typename... Args, typename Generator>
  requires KeyGenerator<Generator, Args...>
class Tunable<R(Args...), Generator> {
  static_assert(!std::is_reference_v<R>,
                "a result is compared after the next run, so it must be a value");
  static_assert(((!std::is_rvalue_reference_v<Args> && std::is_copy_constructible_v<Args>) && ...),
                "candidates run many times, so they cannot consume an argument");

 public:
  using Key = std::remove_cvref_t<std::invoke_result_t<Generator&, Args&...>>;
  using Result = typename internal::Outcome<R>::type;  // A Status or a StatusOr.

  // As in Entry; absent means zero. Candidates are in one group if they have its priority.
  struct Standing {
    std::function<int(const Key&)> group = {};
    std::function<int(const Key&)> priority = {};
  };

  // `tuner` must outlive this. With none, it is the process's own.
  Tunable(std::string name, Generator generator, Autotuner* tuner = nullptr)
      : generator_(std::move(generator)), tuner_(tuner) {
    contest_.name = std::move(name);
    Note(typeid(R(Args...)).name());
  }

  Tunable& Add(std::string name, std::function<R(Args...)> function, Standing standing = {}) {
    return Add(
        std::move(name), {},
        [function = std::move(function)](Parameters, Args... args) {
          return function(std::forward<Args>(args)...);
        },
        {}, std::move(standing));
  }

  // A candidate for each combination of the values that meets the condition.
  Tunable& Add(std::string name, std::map<std::string, std::vector<int64_t>> values,
               std::function<R(Parameters, Args...)> function,
               std::function<bool(Parameters, const Key&)> condition = {}, Standing standing = {}) {
    if (Find(name) != nullptr)
      mistake_ = BadInput("{}: two candidates are named '{}'", contest_.name, name);
    Note(name);
    for (const auto& [parameter, its] : values)
      Note(fmt::format("{}={}", parameter, fmt::join(its, ",")));
    candidates_.push_back({{std::move(name), std::move(values)},
                           std::move(function),
                           std::move(condition),
                           std::move(standing)});
    return *this;
  }

  // Gives the expected outputs in place of the first candidate, and never wins.
  Tunable& Reference(std::function<R(Args...)> function) {
    contest_.has_reference = true;
    return Add(kReferenceName, std::move(function), {.priority = [](const Key&) { return -1; }});
  }

  // The memory that candidates write, in place of what the spans' types say. It is needed if an
  // argument is a pointer to non-const, or holds one.
  Tunable& Writes(std::function<std::vector<Buffer>(Args&...)> buffers) {
    writes_ = std::move(buffers);
    return *this;
  }

  Tunable& Follow(Rules rules) {
    const Tolerance bounds = rules.tolerance.value_or(Tolerance{-2, -2});
    identity_ = std::hash<std::string>()(
        fmt::format("{} {} {} {} {}", identity_, bounds.relative.value_or(-1),
                    bounds.absolute.value_or(-1), int{rules.level}, int{rules.timing_mode}));
    contest_.rules = std::move(rules);
    return *this;
  }

  // Hone sees the candidates' names and parameters, but not their code. Change this when that does.
  Tunable& Version(std::string_view version) {
    Note(version);
    return *this;
  }

  // The candidate for these arguments, which it leaves as they were.
  StatusOr<PickPtr> Choose(Args... args) const { return ChooseFor(args...); }

  Result operator()(Args... args) const {
    HONE_ASSIGN_OR_RETURN(const PickPtr pick, ChooseFor(args...));
    return Invoke(pick->strategy, std::forward<Args>(args)...);
  }

 private:
  class Bound;

  struct Candidate {
    Entry entry;
    std::function<R(Parameters, Args...)> function;
    std::function<bool(Parameters, const Key&)> condition;
    Standing standing;
  };

  void Note(std::string_view text) {
    contest_.code += fmt::format("{}\n", text);
    identity_ = std::hash<std::string>()(fmt::format("{} {} {}", identity_, contest_.name, text));
  }

  const Candidate* Find(const std::string& name) const {
    const auto found = std::ranges::find(
        candidates_, name, [](const Candidate& one) -> auto& { return one.entry.name; });
    return found == candidates_.end() ? nullptr : &*found;
  }

  Result Invoke(const v1::Strategy& strategy, Args... args) const {
    const auto& function = Find(strategy.name())->function;
    if constexpr (std::is_void_v<R>) {
      function(Parameters(strategy), std::forward<Args>(args)...);
      return OkStatus();
    } else {
      return function(Parameters(strategy), std::forward<Args>(args)...);
    }
  }

  std::optional<Stream> StreamOf(Args&... args) const {
    std::optional<Stream> stream = contest_.stream;
    [[maybe_unused]] const auto look = [&]<typename T>(const T& argument) {
      if constexpr (std::is_same_v<T, CUstream_st*>) stream = argument;
      if constexpr (internal::kIsGpuSpan<T>) stream = stream.value_or(nullptr);
    };
    (look(args), ...);
    return stream;
  }

  StatusOr<PickPtr> ChooseFor(Args&... args) const {
    HONE_RETURN_IF_ERROR(mistake_);
    if ((internal::Opaque<Args> || ...) && !writes_)
      return BadInput(
          "{}: an argument's type does not say how to save it; declare what candidates write with "
          "Writes",
          contest_.name);
    HONE_ASSIGN_OR_RETURN(Autotuner* const tuner, tuner_ != nullptr ? tuner_ : Autotuner::Shared());
    const std::optional<Stream> stream = StreamOf(args...);
    HONE_ASSIGN_OR_RETURN(const uint64_t context, stream ? CurrentContextId() : UINT64_MAX);

    const Key key = std::invoke(generator_, args...);
    const auto scope =
        std::bit_cast<std::array<char, 16>>(std::array<uint64_t, 2>{identity_, context});
    fmt::memory_buffer memo;
    memo.append(scope);
    internal::AppendKey(memo, key);
    if (PickPtr known = tuner->Find({memo.data(), memo.size()})) return known;

    Contest contest = contest_;
    contest.key = internal::AttributesOf(key);
    contest.stream = stream;
    Bound bound(*this, key, args...);
    for (const Entry& entry : bound.entries())
      contest.code += fmt::format("{} {}\n", entry.group_priority, entry.priority);
    return tuner->Choose(fmt::to_string(memo), contest, bound);
  }

  mutable Generator generator_;
  Autotuner* tuner_;
  Contest contest_;
  uint64_t identity_ = 0;
  Status mistake_;
  std::vector<Candidate> candidates_;
  std::function<std::vector<Buffer>(Args&...)> writes_;
};

// The candidates with one call's arguments.
template <typename R, typename... Args, typename Generator>
  requires KeyGenerator<Generator, Args...>
class Tunable<R(Args...), Generator>::Bound final : public Entrants {
 public:
  Bound(const Tunable& tunable, const Key& key, Args&... args)
      : tunable_(tunable), key_(key), args_(args...) {
    for (const Candidate& candidate : tunable.candidates_) {
      Entry& entry = entries_.emplace_back(candidate.entry);
      if (candidate.standing.group) entry.group_priority = candidate.standing.group(key);
      if (candidate.standing.priority) entry.priority = candidate.standing.priority(key);
    }
  }

  const std::vector<Entry>& entries() const { return entries_; }
  StatusOr<std::vector<Entry>> List() override { return entries_; }

  StatusOr<bool> Admits(const v1::Strategy& strategy) override {
    const Candidate* candidate = tunable_.Find(strategy.name());
    return candidate != nullptr &&
           (!candidate->condition || candidate->condition(Parameters(strategy), key_));
  }

  StatusOr<std::vector<Argument>> Writable(const v1::Strategy&) override {
    if (!backups_)
      std::apply([&](Args&... args) { backups_.emplace(internal::Backup<Args>(args)...); }, args_);
    std::vector<Argument> writable;
    if (tunable_.writes_) {
      for (const Buffer& buffer : std::apply(tunable_.writes_, args_))
        writable.push_back({fmt::format("buffer {}", writable.size() + 1), buffer});
      return writable;
    }
    ForEachArgument(
        [&]<typename Arg>(size_t position, Arg& argument, const internal::Backup<Arg>&) {
          if constexpr (internal::WritableView<Arg>)
            writable.push_back({fmt::format("argument {}", position + 1), BufferOf(argument)});
        });
    return writable;
  }

  Status Run(const v1::Strategy& strategy) override {
    try {
      std::apply([&](Args&... args) { last_.emplace(tunable_.Invoke(strategy, args...)); }, args_);
    } catch (const std::exception& error) {
      return Raised(error.what());
    } catch (...) {
      return Raised("it threw something that is no std::exception");
    }
    const Status status = StatusOf(last_.value());  // NOLINT: it was just set.
    return status.ok() || absl::IsResourceExhausted(status) ? status : Raised(status.ToString());
  }

  StatusOr<Results> LastResults() override {
    if constexpr (!std::is_same_v<Result, Status>)
      collector_.Add(*last_.value());  // NOLINT: Run has set it.
    ForEachArgument([&]<typename Arg>(size_t, Arg& argument, const internal::Backup<Arg>&) {
      if constexpr (internal::CopyableReference<Arg>) collector_.Add(argument);
    });
    return collector_.Take();
  }

  void Reset() override {
    last_.reset();
    ForEachArgument([]<typename Arg>(size_t, Arg& argument, const internal::Backup<Arg>& backup) {
      backup.Restore(argument);
    });
  }

 private:
  static Status StatusOf(const Result& result) {
    if constexpr (std::is_same_v<Result, Status>) {
      return result;
    } else {
      return result.status();
    }
  }

  template <typename Visit>
  void ForEachArgument(const Visit& visit) {
    if (!backups_) return;
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      (visit.template operator()<Args>(kIndex, std::get<kIndex>(args_),
                                       std::get<kIndex>(*backups_)),
       ...);
    }(std::index_sequence_for<Args...>());
  }

  const Tunable& tunable_;
  const Key& key_;
  std::tuple<Args&...> args_;
  std::vector<Entry> entries_;
  std::optional<std::tuple<internal::Backup<Args>...>> backups_;  // Only once something is to run.
  std::optional<Result> last_;
  internal::Collector collector_;
};

namespace internal {

template <typename Generator, typename R, typename... Args>
  requires KeyGenerator<Generator, Args...>
void FitsSignature(R (*)(Args...));

// An lvalue that a call passes stays a reference, unless it only points at data.
template <typename Given>
using Passed =
    std::conditional_t<std::is_lvalue_reference_v<Given> &&
                           !std::is_pointer_v<std::decay_t<Given>> && !WritableView<Given>,
                       Given, std::decay_t<Given>>;

}  // namespace internal

template <typename Signature, typename Generator>
auto MakeTunable(std::string name, Generator generator, Autotuner* tuner = nullptr)
    -> decltype(internal::FitsSignature<Generator>(std::add_pointer_t<Signature>()),
                std::type_identity_t<Tunable<Signature, Generator>>(std::move(name),
                                                                    std::move(generator), tuner)) {
  return {std::move(name), std::move(generator), tuner};
}

template <typename Function>
struct Named {
  Named(std::string name, Function function)
      : name(std::move(name)), function(std::move(function)) {}

  std::string name;
  Function function;
};

// Returns a function that runs the fastest candidate, through the process's own tuner. It sets a
// Tunable up at each call, which takes about a microsecond for each candidate.
template <typename Generator, typename First, typename... Others>
auto Autotune(std::string name, Generator generator, Named<First> first, Named<Others>... others) {
  return [=]<typename... Given>(Given&&... args)
    requires KeyGenerator<Generator, Given...>
  {
    using R = std::invoke_result_t<First&, Given&...>;
    Tunable<R(internal::Passed<Given>...), Generator> tunable(name, generator);
    tunable.Add(first.name, first.function);
    (tunable.Add(others.name, others.function), ...);
    return tunable(std::forward<Given>(args)...);
  };
}

}  // namespace hone
