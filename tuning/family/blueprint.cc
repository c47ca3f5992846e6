#include "tuning/family/blueprint.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "tuning/problem/numerics.h"
#include "tuning/problem/tensor.h"

namespace hone {
namespace {

using Value = Expression::Value;
using Texts = google::protobuf::RepeatedPtrField<std::string>;

constexpr int kMaxOperands = 60;  // A launch has room for these, even if all are updated in place.
constexpr int kMaxEntries = 256;  // Of sizes, kernels, parameters, conditions, macros or options.
constexpr int kMaxFiles = 4096;

bool IsOneLine(const std::string& text) {
  return !text.empty() && text.size() <= 1024 && std::ranges::all_of(text, absl::ascii_isprint) &&
         !text.ends_with('\\');
}

bool IsWord(const std::string& text) {
  return IsOneLine(text) && text.find_first_of(" =") == std::string::npos;
}

bool IsInsideFolder(const std::string& name) {
  const std::vector<std::string> parts = absl::StrSplit(name, '/');
  return name.size() <= 1024 && std::ranges::none_of(name, absl::ascii_iscntrl) &&
         name.find_first_of("\"\\") == std::string::npos &&
         std::ranges::none_of(parts, [](const std::string& part) {
           return part.empty() || part == "." || part == "..";
         });
}

StatusOr<Value::List> ValuesOf(const Expression& values, const Configurations::Point& sizes) {
  HONE_ASSIGN_OR_RETURN(const Value all, values.Evaluate(sizes));
  if (all.list() == nullptr || all.list()->empty() || all.list()->size() > 65536)
    return values.Quoting(BadInput("a parameter's values are a list of 1 to 65536"));
  Value::List distinct;
  std::set<std::string> seen;
  for (const Value& value : *all.list()) {
    if (value.list() != nullptr || !IsOneLine(value.Spelling()) || !std::isfinite(value.number()))
      return values.Quoting(BadInput("each value is a finite number, or a line of ASCII"));
    if (seen.insert(value.Spelling()).second) distinct.push_back(value);
  }
  return distinct;
}

class Checker {
 public:
  Checker(Blueprint& blueprint, const Origins& origins)
      : blueprint_(blueprint), definition_(*blueprint.definition), origins_(origins) {}

  Status All() {
    if (!IsWord(definition_.operation()))
      return Wrong(&definition_, "an operation's name is one word of ASCII");
    if (definition_.kernels().empty()) return Wrong(&definition_, "there is no kernel");
    if (definition_.operands_size() > kMaxOperands || definition_.files_size() > kMaxFiles ||
        std::max(definition_.sizes_size(), definition_.kernels_size()) > kMaxEntries) {
      return Wrong(&definition_, "there can be {} arguments, {} files, and {} sizes and kernels",
                   kMaxOperands, kMaxFiles, kMaxEntries);
    }
    for (const v1::File& file : definition_.files()) {
      if (!IsInsideFolder(file.name()) || !files_.insert(file.name()).second)
        return Wrong(&file, "the file name '{:.80}' is repeated, or not a plain relative path",
                     file.name());
    }
    for (const v1::Size& size : definition_.sizes()) HONE_RETURN_IF_ERROR(AddSize(size));
    Names operands;
    for (const v1::Operand& operand : definition_.operands()) {
      HONE_RETURN_IF_ERROR(Declare(&operand, operand.name(), operands));
      HONE_RETURN_IF_ERROR(AddOperand(operand));
    }
    std::set<std::string> names;
    for (const v1::Kernel& kernel : definition_.kernels()) {
      if (!IsWord(kernel.name()) || !names.insert(kernel.name()).second)
        return Wrong(&kernel, "each kernel needs a name of its own, in one word; not '{:.80}'",
                     kernel.name());
      HONE_ASSIGN_OR_RETURN(blueprint_.kernels.emplace_back(), KernelOf(kernel));
    }
    std::ranges::stable_sort(blueprint_.kernels, std::greater(), [](const KernelBlueprint& parsed) {
      return parsed.kernel->priority();
    });
    if (definition_.has_reference()) {
      HONE_ASSIGN_OR_RETURN(blueprint_.reference, KernelOf(definition_.reference()));
    }
    return OkStatus();
  }

 private:
  Status AddSize(const v1::Size& size) {
    if (!size.default_value().empty()) {
      HONE_ASSIGN_OR_RETURN(Expression parsed, Parse(size.default_value(), blueprint_.sizes));
      blueprint_.size_defaults.emplace(blueprint_.sizes.size(), std::move(parsed));
    }
    if (std::ranges::count(kFillNames, size.name()) > 0 || IsNumericsName(size.name()))
      return Wrong(&size, "a size cannot be called {}", size.name());
    return Declare(&size, size.name(), blueprint_.sizes);
  }

  Status AddOperand(const v1::Operand& operand) {
    const std::string& name = operand.name();
    const bool scalar = operand.access() == v1::ACCESS_VALUE;
    if (ElementBytes(operand.dtype()) == 0) return Wrong(&operand, "{} has no type", name);
    if (IsFp8(operand.dtype())) return Wrong(&operand, "{} is fp8; declare it as u8", name);
    if (operand.access() == v1::ACCESS_UNSPECIFIED || !v1::Access_IsValid(operand.access()))
      return Wrong(&operand, "{} does not say whether it is read or written", name);
    if (scalar == operand.value().empty() || scalar != operand.shape().empty() ||
        operand.shape_size() > kMaxRank)
      return Wrong(&operand, "{} needs either a value, or a shape of 1 to {} sizes", name,
                   kMaxRank);
    if (operand.has_sample() && !IsInput(operand))
      return Wrong(&operand, "{} is no array that is read, so it has no use for a sample", name);
    if ((operand.has_expected() || operand.has_tolerance()) && !IsOutput(operand))
      return Wrong(&operand, "{} is not written, so there is nothing to compare", name);
    if (operand.symbol() && IsOutput(operand))
      return Wrong(&operand, "{} is a symbol, so it can only be read", name);
    const v1::Tolerance& tolerance = operand.tolerance();
    if (std::isnan(tolerance.absolute()) || !std::isfinite(tolerance.relative()) ||
        std::min(tolerance.absolute(), tolerance.relative()) < 0)
      return Wrong(&operand, "the tolerance of {} is negative or not a number", name);
    HONE_RETURN_IF_ERROR(
        ParseEach(operand.shape(), blueprint_.sizes, blueprint_.shapes.emplace_back()));
    if (operand.has_sample()) HONE_RETURN_IF_ERROR(CheckData(operand, operand.sample()));
    return operand.has_expected() ? CheckData(operand, operand.expected()) : OkStatus();
  }

  Status CheckData(const v1::Operand& operand, const v1::Data& data) const {
    Names scope = blueprint_.sizes;
    scope.insert(scope.end(), kFillNames.begin(), kFillNames.end());
    if (!data.fill().empty()) return Parse(data.fill(), scope).status();
    const StatusOr<v1::Tensor> tensor =
        Canonical(MakeTensor(operand.dtype(), {data.shape().begin(), data.shape().end()}));
    if (tensor.ok() && SpanBytes(*tensor) == std::ssize(data.values())) return OkStatus();
    return Wrong(&operand, "the {} bytes of data for {} do not fit their shape",
                 data.values().size(), operand.name());
  }

  StatusOr<KernelBlueprint> KernelOf(const v1::Kernel& kernel) const {
    HONE_RETURN_IF_ERROR(CheckKernel(kernel));
    KernelBlueprint parsed{&kernel};
    Names scope = blueprint_.sizes;
    for (const v1::Parameter& parameter : kernel.parameters()) {
      HONE_RETURN_IF_ERROR(Declare(&parameter, parameter.name(), scope));
      HONE_RETURN_IF_ERROR(AddParameter(parameter, parsed));
    }
    Names macros(scope.begin() + std::ssize(blueprint_.sizes), scope.end());
    for (const v1::Define& define : kernel.defines()) {
      HONE_RETURN_IF_ERROR(Declare(&define, define.name(), macros));
      HONE_ASSIGN_OR_RETURN(Expression value, Parse(define.value(), scope));
      parsed.defines.push_back(std::move(value));
    }
    HONE_RETURN_IF_ERROR(ParseEach(kernel.conditions(), scope, parsed.conditions));
    HONE_RETURN_IF_ERROR(ParseEach(kernel.grid(), scope, parsed.grid));
    HONE_RETURN_IF_ERROR(ParseEach(kernel.block(), scope, parsed.block));
    if (!kernel.shared_bytes().empty()) {
      HONE_ASSIGN_OR_RETURN(Expression bytes, Parse(kernel.shared_bytes(), scope));
      parsed.shared_bytes.push_back(std::move(bytes));
    }
    for (int i = 0; i < definition_.operands_size(); ++i) {
      if (definition_.operands(i).value().empty()) continue;
      HONE_ASSIGN_OR_RETURN(Expression value, Parse(definition_.operands(i).value(), scope));
      parsed.scalars.emplace(i, std::move(value));
    }
    return parsed;
  }

  Status CheckKernel(const v1::Kernel& kernel) const {
    const v1::Compiler compiler = CompilerOf(kernel);
    if (!files_.contains(kernel.file()))
      return Wrong(&kernel, "there is no file '{:.80}'", kernel.file());
    if (compiler == v1::COMPILER_UNSPECIFIED || !v1::Compiler_IsValid(compiler))
      return Wrong(&kernel, "the name {} does not tell its language; name a compiler",
                   kernel.file());
    if (!IsOneLine(kernel.function()) || !std::ranges::all_of(kernel.options(), IsOneLine))
      return Wrong(&kernel, "a kernel's function, and each of its options, is a line of ASCII");
    if (std::max({kernel.parameters_size(), kernel.conditions_size(), kernel.defines_size(),
                  kernel.options_size()}) > kMaxEntries)
      return Wrong(&kernel, "there can be {} each of parameters, conditions, macros and options",
                   kMaxEntries);
    const auto [fewest, most] = std::minmax({kernel.grid_size(), kernel.block_size()});
    if (IsForHost(compiler) && (most > 0 || !kernel.shared_bytes().empty()))
      return Wrong(&kernel, "a function for the CPU has no grid, block or shared memory");
    if (!IsForHost(compiler) && (fewest == 0 || most > 3))
      return Wrong(&kernel, "a GPU kernel needs a grid and a block, each of 1 to 3 sizes");
    return OkStatus();
  }

  Status AddParameter(const v1::Parameter& parameter, KernelBlueprint& parsed) const {
    if (!parameter.default_value().empty()) {
      HONE_ASSIGN_OR_RETURN(Expression value, Parse(parameter.default_value(), blueprint_.sizes));
      parsed.defaults.emplace(parsed.values.size(), std::move(value));
    }
    HONE_ASSIGN_OR_RETURN(const Expression values, Parse(parameter.values(), blueprint_.sizes));
    parsed.values.push_back(values);
    return values.uses().empty() ? ValuesOf(values, {}).status() : OkStatus();
  }

  // What uses no names is evaluated too, while its origin is known.
  StatusOr<Expression> Parse(const std::string& field, const Names& scope) const {
    HONE_ASSIGN_OR_RETURN(Expression parsed, Expression::Parse(field, scope, OriginOf(&field)));
    if (parsed.uses().empty()) HONE_RETURN_IF_ERROR(parsed.Evaluate({}).status());
    return parsed;
  }

  Status ParseEach(const Texts& fields, const Names& scope, std::vector<Expression>& into) const {
    for (const std::string& field : fields) {
      HONE_ASSIGN_OR_RETURN(Expression parsed, Parse(field, scope));
      into.push_back(std::move(parsed));
    }
    return OkStatus();
  }

  Status Declare(const void* field, const std::string& name, Names& scope) const {
    if (!expression::IsName(name) || name.size() > 128)
      return Wrong(field, "'{:.80}' is not a name", name);
    if (std::ranges::count(scope, name) > 0) return Wrong(field, "{} is declared twice", name);
    scope.push_back(name);
    return OkStatus();
  }

  std::string OriginOf(const void* field) const {
    const auto found = origins_.find(field);
    return found == origins_.end() ? "" : found->second;
  }

  template <typename... Args>
  Status Wrong(const void* field, fmt::format_string<Args...> format, Args&&... args) const {
    const Status error = BadInput(format, std::forward<Args>(args)...);
    return origins_.contains(field) ? Within(OriginOf(field), error) : error;
  }

  Blueprint& blueprint_;
  const v1::Definition& definition_;
  const Origins& origins_;
  std::set<std::string> files_;
};

}  // namespace

v1::Compiler CompilerOf(const v1::Kernel& kernel) {
  if (kernel.compiler() != v1::COMPILER_UNSPECIFIED) return kernel.compiler();
  const std::string extension =
      absl::AsciiStrToLower(kernel.file().substr(kernel.file().rfind('.') + 1));
  if (extension == "cu" || extension == "cuh") return v1::COMPILER_CUDA;
  if (extension == "c") return v1::COMPILER_CC;
  if (extension == "cc" || extension == "cpp" || extension == "cxx") return v1::COMPILER_CXX;
  const bool ready = extension == "cubin" || extension == "fatbin" || extension == "ptx";
  return ready ? v1::COMPILER_READY : v1::COMPILER_UNSPECIFIED;
}

StatusOr<Configurations> KernelBlueprint::Configure(const Configurations::Point& sizes) const {
  std::vector<Configurations::Axis> axes(values.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    HONE_ASSIGN_OR_RETURN(axes[i].values, ValuesOf(values[i], sizes));
    if (!defaults.contains(i)) continue;
    HONE_ASSIGN_OR_RETURN(const Value wanted, defaults.at(i).Evaluate(sizes));
    const auto found = std::ranges::find(axes[i].values, wanted.Spelling(), &Value::Spelling);
    axes[i].favourite = (found - axes[i].values.begin()) % axes[i].values.size();
  }
  return Configurations(sizes, std::move(axes), conditions);
}

StatusOr<Blueprint> Blueprint::Parse(std::shared_ptr<const v1::Definition> definition,
                                     const Origins& origins) {
  Blueprint blueprint{std::move(definition)};
  HONE_RETURN_IF_ERROR(Checker(blueprint, origins).All());
  return blueprint;
}

StatusOr<Configurations::Point> Blueprint::Sizes(const std::map<std::string, int64_t>& given,
                                                 std::set<int> needed) const {
  for (const auto& [position, value] : std::views::reverse(size_defaults)) {
    if (needed.contains(position) && !given.contains(sizes[position]))
      needed.insert(value.uses().begin(), value.uses().end());
  }
  Configurations::Point values(sizes.size());
  for (int i = 0; i < std::ssize(sizes); ++i) {
    if (given.contains(sizes[i])) {
      values[i] = Value(given.at(sizes[i]));
    } else if (needed.contains(i)) {
      if (!size_defaults.contains(i))
        return BadInput("{0} is missing; give it as {0}=1024", sizes[i]);
      HONE_ASSIGN_OR_RETURN(const int64_t size, size_defaults.at(i).Whole(values));
      if (size < 0) return BadInput("{} comes to {}, which is negative", sizes[i], size);
      values[i] = Value(size);
    }
  }
  return values;
}

}  // namespace hone
