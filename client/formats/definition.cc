#include "client/formats/definition.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "client/formats/definition_reader.h"
#include "client/formats/text_file.h"
#include "tuning/expression/element.h"
#include "tuning/family/plan.h"
#include "tuning/problem/names.h"
#include "tuning/problem/tensor.h"

namespace hone {
namespace {

std::string ExtensionOf(const std::filesystem::path& path) {
  return absl::AsciiStrToLower(path.extension().string());
}

std::optional<Expression::Value> ElementAt(const char* element, v1::DType dtype) {
  using Value = Expression::Value;
  switch (dtype) {
    case v1::DTYPE_F32: return Value(double{ValueOf<float>(element)});
    case v1::DTYPE_F64: return Value(ValueOf<double>(element));
    case v1::DTYPE_I32: return Value(int64_t{ValueOf<int32_t>(element)});
    case v1::DTYPE_I64: return Value(ValueOf<int64_t>(element));
    default: return std::nullopt;
  }
}

}  // namespace

bool IsDefinitionFile(const std::filesystem::path& path) {
  return ExtensionOf(path) == ".toml" || ExtensionOf(path) == ".json";
}

StatusOr<DefinitionFile> ReadDefinitionFile(const std::filesystem::path& path) {
  HONE_ASSIGN_OR_RETURN(const std::string text, ReadText(path));
  const bool is_t1 = ExtensionOf(path) == ".json";
  HONE_ASSIGN_OR_RETURN(const Item root, is_t1 ? ParseJson(text, path) : ParseToml(text, path));
  return is_t1 ? ReadT1(root, path) : ReadKernelToml(root, path);
}

StatusOr<v1::Definition> ReadDefinition(const std::filesystem::path& path) {
  HONE_ASSIGN_OR_RETURN(const DefinitionFile file, ReadDefinitionFile(path));
  HONE_RETURN_IF_ERROR(file.untunable);
  return std::move(*file.definition);
}

StatusOr<Configurations> ConfigurationsOf(const Blueprint& blueprint, const KernelBlueprint& kernel,
                                          const v1::Problem& problem) {
  std::map<std::string, int64_t> given;
  for (const auto& [name, value] : problem.attributes()) {
    if (std::ranges::count(blueprint.sizes, name) == 0) continue;
    const StatusOr<int64_t> size = ParseCount(value);
    if (!size.ok()) return Within(name, size.status());
    given[name] = *size;
  }
  std::set<int> needed;
  for (const auto* expressions : {&kernel.values, &kernel.conditions}) {
    for (const Expression& expression : *expressions)
      needed.insert(expression.uses().begin(), expression.uses().end());
  }
  HONE_ASSIGN_OR_RETURN(const Configurations::Point sizes, blueprint.Sizes(given, needed));
  return kernel.Configure(sizes);
}

StatusOr<v1::Data> DataOf(Array array, v1::DType dtype) {
  array = InRowMajorOrder(std::move(array));
  v1::Data data;
  *data.mutable_shape() = array.tensor.shape();
  if (data.shape().empty()) data.add_shape(1);
  const v1::DType from = array.tensor.dtype();
  if (from == dtype) {
    data.set_values(std::move(array.bytes));
    return data;
  }
  std::string& values = *data.mutable_values();
  values.resize(ElementCount(array.tensor) * ElementBytes(dtype));
  for (int64_t i = 0; i < ElementCount(array.tensor); ++i) {
    const auto value = ElementAt(&array.bytes[i * ElementBytes(from)], from);
    if (!value || (IsFloat(from) && !IsFloat(dtype)))
      return BadInput("it holds {}; convert it to {}", NameOf(from), NameOf(dtype));
    HONE_RETURN_IF_ERROR(WriteElement(*value, dtype, &values[i * ElementBytes(dtype)]));
  }
  return data;
}

void SetTolerance(v1::Definition& definition, std::optional<double> relative,
                  std::optional<double> absolute) {
  for (v1::Operand& operand : *definition.mutable_operands()) {
    if (!IsOutput(operand) || std::isinf(operand.tolerance().absolute())) continue;
    operand.clear_tolerance();
    if (relative) operand.mutable_tolerance()->set_relative(*relative);
    if (absolute) operand.mutable_tolerance()->set_absolute(*absolute);
  }
}

Status SetSample(v1::Definition& definition, const std::string& name, Array array) {
  const auto operand = std::ranges::find(*definition.mutable_operands(), name, &v1::Operand::name);
  if (operand == definition.mutable_operands()->end() || !IsInput(*operand))
    return BadInput("{} reads no array called '{}'", definition.operation(), name);
  HONE_ASSIGN_OR_RETURN(*operand->mutable_sample(), DataOf(std::move(array), operand->dtype()));
  // They were for another input. The reference takes their place.
  for (v1::Operand& output : *definition.mutable_operands()) output.clear_expected();
  return OkStatus();
}

}  // namespace hone
