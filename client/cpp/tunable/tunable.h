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
#include <variant>

#include "base/loaded_code.h"
#include "client/cpp/autotune/autotuner.h"
#include "client/cpp/tunable/bound_functions.h"
#include "client/cpp/tunable/callable.h"
#include "kernels/launch/gpus.h"
#include "tuning/measure/trial.h"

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
// and GpuSpan<T> are copied or restored. They and the result are compared with the first
// candidate's. What cannot be restored or compared is not tuned, such as a function that has
// captured a reference or a pointer, or that changes a global or a capture, unless it is marked as
// Pure. A candidate fails by throwing, or by returning an error. Calls are thread-safe, and setting
// up is not.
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

  Tunable& Add(std::string name, internal::Callable<R(Args...)> function, Standing standing = {}) {
    return Enter({{std::move(name)}, std::move(function), {}, std::move(standing)});
  }

  // A candidate for each combination of the values that meets the condition.
  Tunable& Add(std::string name, std::map<std::string, std::vector<int64_t>> values,
               internal::Callable<R(Parameters, Args...)> function,
               std::function<bool(Parameters, const Key&)> condition = {}, Standing standing = {}) {
    return Enter({{std::move(name), std::move(values)},
                  std::move(function),
                  std::move(condition),
                  std::move(standing)});
  }

  // Gives the expected outputs in place of the first candidate, and never wins.
  Tunable& Reference(internal::Callable<R(Args...)> function) {
    contest_.has_reference = true;
    return Add(internal::kReferenceName, std::move(function),
               {.priority = [](const Key&) { return -1; }});
  }

  // The memory that candidates write, in place of what the spans' types say. It is needed if an
  // argument is a pointer to non-const or holds a pointer, and if candidates write through what
  // they have captured.
  Tunable& Writes(std::function<std::vector<kernels::Buffer>(Args&...)> buffers) {
    writes_ = std::move(buffers);
    ++identity_;  // What was refused without it may now be tuned.
    return *this;
  }

  // The positions of arguments, such as a seed, that no candidate's being right depends on. A
  // winner is not checked again when they change.
  template <size_t... kPositions>
    requires((kPositions < sizeof...(Args)) && ...)
  Tunable& Varying() {
    ((varying_[kPositions] = true), ...);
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

  // Without it, each build of the program or library that holds this call is tuned anew. With it,
  // builds share their winners until it changes, and each build checks them once.
  Tunable& Version(std::string_view version) {
    versioned_ = true;
    Note(version);
    return *this;
  }

  // The candidate for these arguments, which it leaves as they were.
  StatusOr<PickPtr> Choose(Args... args) const { return ChooseFor(args...); }

  Result operator()(Args... args) const {
    const StatusOr<PickPtr> pick = ChooseFor(args...);
    HONE_RETURN_IF_ERROR(pick.status());
    const v1::Strategy& strategy = (*pick)->strategy;
    return Invoke(Find(strategy.name())->function, strategy, std::forward<Args>(args)...);
  }

 private:
  using Plain = internal::Callable<R(Args...)>;
  using Parametric = internal::Callable<R(Parameters, Args...)>;
  using Function = std::variant<Plain, Parametric>;
  using Functions = internal::Functions<Result, Args...>;

  struct Candidate {
    internal::Entry entry;
    Function function;
    std::function<bool(Parameters, const Key&)> condition;
    Standing standing;
  };

  Tunable& Enter(Candidate candidate) {
    const internal::Entry& entry = candidate.entry;
    if (Find(entry.name) != nullptr)
      mistake_ = BadInput("{}: two candidates are named '{}'", contest_.name, entry.name);
    Note(entry.name);
    for (const auto& [parameter, values] : entry.values)
      Note(fmt::format("{}={}", parameter, fmt::join(values, ",")));
    std::visit([this](const auto& function) { internal::Mix(captures_, function.captures()); },
               candidate.function);
    candidates_.push_back(std::move(candidate));
    return *this;
  }

  void Note(std::string_view text) {
    contest_.code += fmt::format("{}\n", text);
    identity_ = std::hash<std::string>()(fmt::format("{} {} {}", identity_, contest_.name, text));
  }

  const Candidate* Find(const std::string& name) const {
    const auto found = std::ranges::find(
        candidates_, name, [](const Candidate& one) -> auto& { return one.entry.name; });
    return found == candidates_.end() ? nullptr : &*found;
  }

  static Result Invoke(const Function& function, const v1::Strategy& strategy, Args... args) {
    const auto call = [&]() -> R {
      if (const Plain* const plain = std::get_if<Plain>(&function))
        return plain->function()(std::forward<Args>(args)...);
      return std::get<Parametric>(function).function()(Parameters(strategy),
                                                       std::forward<Args>(args)...);
    };
    if constexpr (std::is_void_v<R>) {
      call();
      return OkStatus();
    } else {
      return call();
    }
  }

  Status CheckCaptures() const {
    for (const Candidate& candidate : candidates_) {
      if (std::visit([](const auto& function) { return function.reaches_out(); },
                     candidate.function))
        return Error(Code::kFailedPrecondition,
                     "{} may have captured a reference or a pointer, through which each trial "
                     "could change the program; wrap it in hone::Pure if it only reads there, or "
                     "declare what candidates write with Writes",
                     candidate.entry.name);
    }
    return OkStatus();
  }

  std::optional<kernels::Stream> StreamOf(Args&... args) const {
    std::optional<kernels::Stream> stream = contest_.stream;
    [[maybe_unused]] const auto look = [&]<typename T>(const T& argument) {
      if constexpr (std::is_same_v<T, CUstream_st*>) stream = argument;
      if constexpr (internal::kIsGpuSpan<T>) stream = stream.value_or(nullptr);
    };
    (look(args), ...);
    return stream;
  }

  // Its own frame tells the caller's locals from Hone's.
  [[gnu::noinline]] StatusOr<PickPtr> ChooseFor(Args&... args) const {
    HONE_RETURN_IF_ERROR(mistake_);
    HONE_ASSIGN_OR_RETURN(Autotuner* const tuner, tuner_ != nullptr ? tuner_ : Autotuner::Shared());
    const std::optional<kernels::Stream> stream = StreamOf(args...);
    HONE_ASSIGN_OR_RETURN(const uint64_t context,
                          stream ? kernels::CurrentContextId() : UINT64_MAX);

    internal::anchored = 0;
    const Key key = std::invoke(generator_, args...);
    const auto scope =
        std::bit_cast<std::array<char, 16>>(std::array<uint64_t, 2>{identity_, context});
    fmt::memory_buffer memo;
    memo.append(scope);
    internal::AppendKey(memo, key);
    const size_t key_end = memo.size();
    internal::AppendKey(memo, std::array{internal::anchored, captures_});
    [[maybe_unused]] size_t position = 0;
    ((varying_[position++] ? void() : internal::AppendSize<Args>(memo, args)), ...);
    const auto append = [&](internal::Overlap at) {
      internal::AppendKey(memo, std::array{at.holder, at.row, at.other, at.distance});
    };
    internal::ForEachOverlap<Args...>(append, args...);
    if (writes_) {
      for (const kernels::Buffer& buffer : writes_(args...))
        internal::AppendKey(memo, std::array{buffer.bytes});
    }
    const std::string_view text(memo.data(), memo.size());
    PickPtr known = tuner->Find(text);
    if (known && !known->watch) return known;
    std::vector<internal::Argument> tensors = internal::TensorsIn<Args...>(writes_, args...);
    if (known && !contest_.rules.agree && known->watch->Covers(tensors, stream).value_or(false))
      return known;

    Contest contest = contest_;
    contest.tensors = std::move(tensors);
    contest.key = internal::AttributesOf(key);
    contest.stream = stream;
    contest.program = tuner->command_line();
    contest.sizes = text.substr(key_end);
    const Functions functions = FunctionsFor(key, {.roots = {},
                                                   .ignored = {internal::BytesOfObject(*tuner)},
                                                   .owners = {},
                                                   .callers_frames = __builtin_frame_address(0)});
    for (const internal::Entry& entry : functions.entries)
      contest.code += fmt::format("{} {}\n", entry.group_priority, entry.priority);
    if (!versioned_) contest.code += CodeIdentity(&typeid(Tunable));
    internal::BoundFunctions<Result, Args...> bound(functions, args...);
    const int callers_error = errno;
    StatusOr<PickPtr> pick = tuner->Choose(std::string(text.substr(0, key_end)), contest, bound);
    errno = callers_error;
    return pick;
  }

  Functions FunctionsFor(const Key& key, const internal::Surroundings& around) const {
    std::vector<internal::Entry> entries;
    for (const Candidate& candidate : candidates_) {
      internal::Entry& entry = entries.emplace_back(candidate.entry);
      if (candidate.standing.group) entry.group_priority = candidate.standing.group(key);
      if (candidate.standing.priority) entry.priority = candidate.standing.priority(key);
    }
    const auto admits = [this, &key](const v1::Strategy& strategy) {
      const Candidate* candidate = Find(strategy.name());
      // A pin can outlast its candidate, or one of its values.
      const auto has_value = [&](const auto& parameter) {
        const auto& [name, values] = parameter;
        return strategy.parameters().contains(name) &&
               std::ranges::count(values, strategy.parameters().at(name)) > 0;
      };
      return candidate != nullptr && std::ranges::all_of(candidate->entry.values, has_value) &&
             (!candidate->condition || candidate->condition(Parameters(strategy), key));
    };
    const auto is_pure = [this](const v1::Strategy& strategy) {
      return std::visit([](const auto& function) { return function.is_pure(); },
                        Find(strategy.name())->function);
    };
    return {.entries = std::move(entries),
            .admits = admits,
            .is_pure = is_pure,
            .original = std::bind_front(&Tunable::OriginalFor, this),
            .copy = std::bind_front(&Tunable::CopyFor, this),
            .check_captures = std::bind_front(&Tunable::CheckCaptures, this),
            .writes = writes_,
            .surroundings = around};
  }

  typename Functions::Original OriginalFor(const v1::Strategy& strategy) const {
    const Function& function = Find(strategy.name())->function;
    return {[&function, strategy](Args&... args) { return Invoke(function, strategy, args...); },
            internal::BytesOfObject(function)};
  }

  typename Functions::Run CopyFor(const v1::Strategy& strategy) const {
    return [copy = Find(strategy.name())->function, strategy](Args&... args) {
      return Invoke(copy, strategy, args...);
    };
  }

  mutable Generator generator_;
  Autotuner* tuner_;
  Contest contest_;
  uint64_t identity_ = 0;
  uint64_t captures_ = 0;
  bool versioned_ = false;
  std::array<bool, sizeof...(Args)> varying_{};
  Status mistake_;
  std::vector<Candidate> candidates_;
  std::function<std::vector<kernels::Buffer>(Args&...)> writes_;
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
