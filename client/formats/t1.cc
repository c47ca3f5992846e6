// The T1 format, in Kernel Tuner's dialect, which has a ProblemSize, and in KTT's. Real files break
// the schema, so what has no bearing on the result is not looked at.

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/numbers.h"
#include "client/formats/definition_reader.h"
#include "client/formats/text_file.h"
#include "tuning/problem/tensor.h"

namespace hone {
namespace {

using Value = Expression::Value;

constexpr std::array<const char*, 3> kAxes = {"X", "Y", "Z"};

struct ElementType {
  v1::DType dtype = v1::DTYPE_U8;
  int64_t lanes = 1;
};

StatusOr<ElementType> TypeOf(const std::string& name, int64_t custom_bytes) {
  if (absl::EqualsIgnoreCase(name, "custom")) return ElementType{v1::DTYPE_U8, custom_bytes};
  for (const auto& [base, dtype] :
       {std::pair("half", v1::DTYPE_F16), {"float", v1::DTYPE_F32}, {"double", v1::DTYPE_F64}}) {
    for (const int lanes : {2, 3, 4, 8, 16}) {
      if (absl::EqualsIgnoreCase(name, fmt::format("{}{}", base, lanes)))
        return ElementType{dtype, lanes};
    }
  }
  HONE_ASSIGN_OR_RETURN(const v1::DType dtype, ParseDType(name));
  return ElementType{dtype, 1};
}

bool Is(const Item& item, const char* word) { return absl::EqualsIgnoreCase(item.text, word); }

class T1Reader : DefinitionReader {
 public:
  T1Reader(const Item& root, const std::filesystem::path& path)
      : DefinitionReader(path),
        root_(root),
        specification_(root["KernelSpecification"]),
        kernel_(*definition().add_kernels()) {}

  StatusOr<DefinitionFile> ReadSpaceAlone() {
    ReadSpace();
    kernel_.set_function("kernel");
    kernel_.set_file("none.c");
    definition().add_files()->set_name("none.c");
    return Finish();
  }

  StatusOr<DefinitionFile> ReadAll() {
    ReadSpace();
    ReadKernel(Table(Required(root_, "KernelSpecification")));
    for (const Item& argument : Required(specification_, "Arguments").each())
      AddArgument(Table(argument));
    for (const Item& reference : specification_["ReferenceArguments"].each())
      AddReference(Table(reference));
    // Where a file names its results, whatever else is written is scratch memory.
    for (v1::Operand& operand : *definition().mutable_operands()) {
      if (IsOutput(operand) && !results_.empty() && !results_.contains(operand.name()))
        operand.mutable_tolerance()->set_absolute(INFINITY);
    }
    ReadWishes();
    HONE_ASSIGN_OR_RETURN(DefinitionFile whole, Finish());
    if (budget_share_ > 0) HONE_RETURN_IF_ERROR(ApplyBudgetShare(whole));
    return whole;
  }

 private:
  bool is_kernel_tuners() const { return static_cast<bool>(specification_["ProblemSize"]); }

  void ReadSpace() {
    const Item& space = Table(Required(Table(root_), "ConfigurationSpace"));
    From(specification_, &kernel_);
    for (const Item& item : Required(space, "TuningParameters").each()) {
      v1::Parameter& parameter = From(item, kernel_.add_parameters());
      parameter.set_name(Text(Required(Table(item), "Name")));
      SetExpression(Required(item, "Values"), parameter.mutable_values());
      if (item["Default"])
        From(item["Default"], parameter.mutable_default_value()) = item["Default"].Literal();
      const bool unrolls =
          is_kernel_tuners() && absl::StrContains(parameter.name(), "loop_unroll_factor");
      parameter.set_passing(unrolls ? v1::PASSING_CONSTANT : v1::PASSING_MACRO);
      names_.push_back(parameter.name());
    }
    for (const Item& condition : space["Conditions"].each())
      SetExpression(condition.is_table() ? Required(condition, "Expression") : condition,
                    kernel_.add_conditions());
  }

  void ReadKernel(const Item& specification) {
    const Item& language = specification["Language"];
    kernel_.set_function(Text(Required(specification, "KernelName")));
    kernel_.set_file(Text(Required(specification, "KernelFile")));
    kernel_.set_compiler(v1::COMPILER_CUDA);
    if (Is(language, "C") || Is(language, "C++")) {
      kernel_.set_compiler(Is(language, "C") && kernel_.file().ends_with(".c") ? v1::COMPILER_CC
                                                                               : v1::COMPILER_CXX);
    } else if (language && !Is(language, "CUDA") && !Is(language, "NVCUDA") &&
               !Is(language, "CUPY")) {
      Fail(language, fmt::format("Hone tunes CUDA, C and C++, and this is {:.40}", language.text));
    }
    AddOptions(specification["CompilerOptions"], kernel_);
    AddSources(specification["KernelFile"], kernel_);
    if (is_kernel_tuners()) AddDefine("kernel_tuner", "1");
    for (const Item& size : specification["ProblemSize"].each()) {
      const StatusOr<int64_t> whole =
          Expression::ValueOf(ExpressionOf(size)).value_or(Value(0.5)).ToWhole();
      file().problem_size.push_back(whole.value_or(0));
    }
    if (IsForHost(kernel_.compiler())) return;
    for (size_t axis = 0; axis < kAxes.size(); ++axis)
      is_kernel_tuners() ? AddKernelTunersAxis(axis) : AddKttsAxis(kAxes.at(axis));
    if (specification["SharedMemory"])
      SetExpression(specification["SharedMemory"], kernel_.mutable_shared_bytes());
  }

  void AddKttsAxis(const char* axis) {
    const Item& global = Table(Required(specification_, "GlobalSize"))[axis];
    const Item& local = Table(Required(specification_, "LocalSize"))[axis];
    const std::string& threads = From(local, kernel_.add_block()) =
        local ? ExpressionOf(local) : "1";
    std::string& blocks = From(global, kernel_.add_grid()) = global ? ExpressionOf(global) : "1";
    if (Is(specification_["GlobalSizeType"], "OpenCL"))
      blocks = fmt::format("cdiv({}, {})", blocks, threads);
  }

  void AddKernelTunersAxis(size_t axis) {
    const std::string letter = absl::AsciiStrToLower(kAxes.at(axis));
    const Item& local = specification_["LocalSize"][kAxes.at(axis)];
    std::string& threads = From(local, kernel_.add_block()) = "block_size_" + letter;
    if (std::ranges::count(names_, threads) == 0) {
      threads = axis == 0 ? "256" : "1";
      if (Expression::Parse(ExpressionOf(local), names_).ok()) threads = ExpressionOf(local);
      AddDefineIfMentioned("block_size_" + letter, threads);
    }
    const Item& divisors = specification_[fmt::format("GridDiv{}", kAxes.at(axis))];
    std::string product = divisors.each().empty() ? threads : "1";
    for (const Item& divisor : divisors.each())
      product += fmt::format(" * ({})", ExpressionOf(divisor));
    const std::span<const Item> sizes = specification_["ProblemSize"].each();
    const std::string& blocks =
        From(divisors ? divisors : specification_["ProblemSize"], kernel_.add_grid()) = fmt::format(
            "cdiv({}, {})", axis < sizes.size() ? ExpressionOf(sizes[axis]) : "1", product);
    AddDefineIfMentioned("grid_size_" + letter, blocks);
  }

  void AddDefine(const std::string& name, const std::string& value) {
    v1::Define& define = *kernel_.add_defines();
    define.set_name(name);
    define.set_value(value);
  }

  // Each value of a macro is another compile.
  void AddDefineIfMentioned(const std::string& name, const std::string& value) {
    if (sources().Mention(name) && std::ranges::count(names_, name) == 0) AddDefine(name, value);
  }

  void AddArgument(const Item& item) {
    const Item& memory = Required(item, "MemoryType");
    const ElementType type = Checked(
        item["Type"],
        TypeOf(Text(Required(item, "Type")), item["TypeSize"] ? Count(item["TypeSize"]) : 1));
    if (Is(memory, "Local")) {  // KTT's dynamic shared memory.
      std::string& bytes = From(item, kernel_.mutable_shared_bytes());
      bytes =
          fmt::format("({}) + ({}) * {}", bytes.empty() ? "0" : bytes,
                      ExpressionOf(Required(item, "Size")), type.lanes * ElementBytes(type.dtype));
      return;
    }
    v1::Operand& operand = From(item, definition().add_operands());
    const bool named =
        expression::IsName(item["Name"].text) && !operands_.contains(item["Name"].text);
    operand.set_name(named ? item["Name"].text
                           : fmt::format("argument{}", definition().operands_size()));
    operands_[item["Name"].text] = &operand;
    operand.set_dtype(type.dtype);
    operand.set_unpassed(Is(memory, "Symbol"));
    operand.set_symbol(operand.unpassed() || Is(item["MemType"], "Constant"));
    if (Is(memory, "Scalar") || (operand.unpassed() && !item["Size"])) {
      if (type.lanes != 1) Fail(item, "a scalar cannot be of a vector or custom type");
      operand.set_access(v1::ACCESS_VALUE);
      SetExpression(Is(item["FillType"], "Generator") ? Required(item, "DataSource")
                                                      : Required(item, "FillValue"),
                    operand.mutable_value());
      return;
    }
    if (!Is(memory, "Vector") && !operand.unpassed())
      Fail(memory, "MemoryType is Scalar, Vector, Local or Symbol");
    // Even what is only written starts as the file says: a kernel may add to it, or leave a border.
    const bool is_result =
        item["Output"] && item["Output"].text != "0" && item["Output"].text != "False";
    if (is_result) results_.insert(operand.name());
    operand.set_access((Is(item["AccessType"], "ReadOnly") && !is_result) || operand.symbol()
                           ? v1::ACCESS_READ
                           : v1::ACCESS_UPDATE);
    From(item["Size"], operand.add_shape()) =
        fmt::format("{} * {}", Count(Required(item, "Size")), type.lanes);
    ReadFill(item, operand, *operand.mutable_sample());
  }

  // In a size, a parameter stands for its list of values.
  int64_t Count(const Item& size) {
    Names scope = names_;
    std::vector<Value> values;
    for (const v1::Parameter& parameter : kernel_.parameters())
      values.push_back(Expression::ValueOf(parameter.values()).value_or(Value()));
    scope.emplace_back("ProblemSize");
    values.push_back(
        Expression::ValueOf(ExpressionOf(specification_["ProblemSize"])).value_or(Value()));
    const StatusOr<Expression> parsed = Expression::Parse(ExpressionOf(size), scope);
    const int64_t count = Checked(size, parsed.ok() ? parsed->Whole(values) : parsed.status());
    if (count < 0 || count > int64_t{1} << 48) Fail(size, fmt::format("{} is no size", count));
    return std::clamp<int64_t>(count, 0, int64_t{1} << 48);
  }

  void ReadFill(const Item& item, const v1::Operand& operand, v1::Data& data) {
    const Item& fill = item["FillType"];
    const Item& value = item["FillValue"];
    if (Is(fill, "BinaryRaw")) {
      ReadRaw(Required(item, "DataSource"), operand, data);
    } else if (Is(fill, "Generator")) {
      SetExpression(Required(item, "DataSource"), data.mutable_fill());
    } else if (Is(fill, "Random") && is_kernel_tuners()) {
      data.set_fill(operand.dtype() < v1::DTYPE_U8 ? "normal" : "abs(normal)");
    } else if (Is(fill, "Random")) {
      From(value, data.mutable_fill()) =
          fmt::format("uniform * ({})", value ? ExpressionOf(value) : "1");
    } else if (!fill || Is(fill, "Constant")) {
      From(value, data.mutable_fill()) = value ? ExpressionOf(value) : "0";
    } else {
      Fail(
          fill,
          fmt::format(
              "the FillType {:.40} is not supported; Constant, Random, Generator and BinaryRaw are",
              fill.text));
    }
  }

  void ReadRaw(const Item& source, const v1::Operand& operand, v1::Data& data) {
    const Value count = Expression::ValueOf(operand.shape(0)).value_or(Value());
    const auto bytes = static_cast<size_t>(count.number()) * ElementBytes(operand.dtype());
    data.add_shape(static_cast<int64_t>(count.number()));
    std::string& values = *data.mutable_values() = Checked(source, ReadInput(Beside(Text(source))));
    if (values.size() < bytes)
      Fail(source, fmt::format("{} has {} bytes, and {} needs {}", source.text, values.size(),
                               operand.name(), bytes));
    values.resize(std::min(bytes, values.size()));
  }

  void AddReference(const Item& item) {
    const auto target = operands_.find(Text(Required(item, "TargetName")));
    if (target == operands_.end() || target->second->shape().empty()) {
      Fail(item, "TargetName is not the name of a vector");
      return;
    }
    v1::Operand& operand = *target->second;
    results_.insert(operand.name());
    operand.set_access(v1::ACCESS_UPDATE);
    ReadFill(item, operand, *operand.mutable_expected());
    if (!item["ValidationThreshold"]) return;
    const double threshold = Number(item["ValidationThreshold"]);
    const bool relative = Is(item["ValidationMethod"], "SideBySideRelativeComparison");
    operand.mutable_tolerance()->set_relative(relative ? threshold : 0);
    operand.mutable_tolerance()->set_absolute(relative ? 0 : threshold);
    operand.mutable_tolerance()->set_summed(Is(item["ValidationMethod"], "AbsoluteDifference"));
  }

  void ReadWishes() {
    v1::TuneRequest& wishes = file().wishes;
    const Item& search = root_["Search"]["Name"];
    if (Is(search, "Random") || Is(search, "random_sample")) wishes.set_search(v1::SEARCH_RANDOM);
    if (Is(search, "Deterministic") || Is(search, "brute_force"))
      wishes.set_search(v1::SEARCH_EXHAUSTIVE);
    for (const Item& budget : root_["Budget"].each()) {
      const double value = std::clamp(Number(budget["BudgetValue"]), 0.0, 1e9);
      if (Is(budget["Type"], "TuningDuration")) wishes.set_budget_seconds(value);
      if (Is(budget["Type"], "ConfigurationCount"))
        wishes.set_budget_evaluations(static_cast<int>(value));
      if (Is(budget["Type"], "ConfigurationFraction")) budget_share_ = value;
    }
  }

  Status ApplyBudgetShare(DefinitionFile& whole) const {
    HONE_ASSIGN_OR_RETURN(const Blueprint blueprint,
                          Blueprint::Parse(whole.definition, whole.origins));
    HONE_ASSIGN_OR_RETURN(const Configurations configurations,
                          blueprint.kernels.front().Configure({}));
    HONE_ASSIGN_OR_RETURN(const int64_t count, configurations.Count(1'000'000'000));
    whole.wishes.set_budget_evaluations(
        static_cast<int>(std::min(std::ceil(budget_share_ * static_cast<double>(count)), 1e9)));
    return OkStatus();
  }

  const Item& root_;
  const Item& specification_;
  v1::Kernel& kernel_;
  Names names_;                                   // Of the parameters.
  std::map<std::string, v1::Operand*> operands_;  // By their names in the file.
  std::set<std::string> results_;
  double budget_share_ = 0;
};

}  // namespace

StatusOr<DefinitionFile> ReadT1(const Item& root, const std::filesystem::path& path) {
  StatusOr<DefinitionFile> whole = T1Reader(root, path).ReadAll();
  if (whole.ok()) return whole;
  HONE_ASSIGN_OR_RETURN(DefinitionFile space, T1Reader(root, path).ReadSpaceAlone());
  space.untunable = whole.status();
  return space;
}

}  // namespace hone
