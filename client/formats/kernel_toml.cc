// Hone's own format, as docs/kernels.md describes it.

#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "client/formats/definition_reader.h"
#include "tuning/problem/names.h"
#include "tuning/problem/tensor.h"

namespace hone {
namespace {

using Keys = std::vector<std::string_view>;

Keys KernelKeys(Keys more = {}) {
  more.insert(more.end(), {"name", "source", "function", "headers", "compiler", "options",
                           "parameters", "conditions", "defines", "grid", "block", "shared_bytes",
                           "priority", "deterministic"});
  return more;
}

class TomlReader : DefinitionReader {
 public:
  explicit TomlReader(const std::filesystem::path& path) : DefinitionReader(path) {}

  StatusOr<DefinitionFile> Read(const Item& root) {
    Only(root, KernelKeys({"sizes", "arguments", "kernels", "reference"}));
    definition().set_operation(Text(root["name"]));
    for (const Item& size : Table(root["sizes"]).items) AddSize(size);
    for (const Item& argument : Required(root, "arguments").each()) AddArgument(Table(argument));
    if (!root["kernels"]) ReadKernel(root, {}, *definition().add_kernels());
    for (const Item& kernel : root["kernels"].each()) {
      ReadKernel(Only(kernel, KernelKeys()), root, *definition().add_kernels());
      definition().mutable_kernels()->rbegin()->set_name(Text(kernel["name"]));
    }
    // In the candidates' file, a reference needs their macros. In its own, it starts afresh.
    if (const Item& reference = Only(root["reference"], KernelKeys()))
      ReadKernel(reference, reference["source"] ? Item() : root, *definition().mutable_reference());
    return Finish();
  }

 private:
  const Item& Only(const Item& table, const Keys& keys) {
    for (const Item& entry : Table(table).items) {
      if (std::ranges::count(keys, entry.key) == 0)
        Fail(entry, fmt::format("unknown key '{:.60}'; the keys here are {}", entry.key,
                                fmt::join(keys, ", ")));
    }
    return Table(table);
  }

  void AddSize(const Item& item) {
    v1::Size& size = From(item, definition().add_sizes());
    size.set_name(item.key);
    const Item& value = item.is_table() ? Only(item, {"default", "anchored"})["default"] : item;
    if (value) SetExpression(value, size.mutable_default_value());
    size.set_anchored(Flag(item["anchored"]));
  }

  void AddArgument(const Item& item) {
    Only(item, {"name", "type", "shape", "access", "value", "sample", "expected", "rtol", "atol",
                "symbol", "passed"});
    v1::Operand& operand = From(item, definition().add_operands());
    operand.set_name(Text(Required(item, "name")));
    operand.set_dtype(Checked(item["type"], ParseDType(Text(Required(item, "type")))));
    operand.set_access(item["value"] ? v1::ACCESS_VALUE : v1::ACCESS_READ);
    if (const Item& access = item["access"])
      operand.set_access(Checked(access, ParseName<v1::Access>(Text(access))));
    if (item["value"]) SetExpression(item["value"], operand.mutable_value());
    for (const Item& dimension : item["shape"].each())
      SetExpression(dimension, operand.add_shape());
    if (item["sample"]) ReadData(item["sample"], operand.dtype(), *operand.mutable_sample());
    if (item["expected"]) ReadData(item["expected"], operand.dtype(), *operand.mutable_expected());
    if (item["rtol"]) operand.mutable_tolerance()->set_relative(Number(item["rtol"]));
    if (item["atol"]) operand.mutable_tolerance()->set_absolute(Number(item["atol"]));
    operand.set_symbol(Flag(item["symbol"]));
    operand.set_unpassed(!Flag(item["passed"], !operand.symbol()));
  }

  void ReadData(const Item& item, v1::DType dtype, v1::Data& data) {
    if (!item.text.ends_with(".npy")) {
      SetExpression(item, data.mutable_fill());
    } else if (StatusOr<Array> array = ReadNpy(Beside(item.text)); !array.ok()) {
      Check(item, array.status());
    } else if (dtype != v1::DTYPE_UNSPECIFIED) {
      data = Checked(item, DataOf(*std::move(array), dtype));
    }
  }

  void ReadKernel(const Item& own, const Item& inherited, v1::Kernel& kernel) {
    const auto get = [&](std::string_view key) -> const Item& {
      return (own[key] || !inherited[key] ? own : inherited)[key];
    };
    From(own, &kernel);
    kernel.set_file(Text(get("source") ? get("source") : Required(own, "source")));
    kernel.set_function(Text(get("function") ? get("function") : Required(own, "function")));
    if (const Item& compiler = get("compiler"))
      kernel.set_compiler(Checked(
          compiler, ParseName<v1::Compiler>(
                        absl::EqualsIgnoreCase(Text(compiler), "c++") ? "cxx" : Text(compiler))));
    AddOptions(get("options"), kernel);
    for (const Item& parameter : Table(get("parameters")).items) AddParameter(parameter, kernel);
    for (const Item& condition : get("conditions").each())
      SetExpression(condition, kernel.add_conditions());
    for (const Item& item : Table(get("defines")).items) {
      v1::Define& define = From(item, kernel.add_defines());
      define.set_name(item.key);
      SetExpression(item, define.mutable_value());
    }
    // A function for the CPU does not inherit what only a GPU kernel has.
    const auto geometry = [&](std::string_view key) -> const Item& {
      return IsForHost(CompilerOf(kernel)) ? own[key] : get(key);
    };
    for (const Item& blocks : geometry("grid").each()) SetExpression(blocks, kernel.add_grid());
    for (const Item& threads : geometry("block").each()) SetExpression(threads, kernel.add_block());
    if (const Item& bytes = geometry("shared_bytes"))
      SetExpression(bytes, kernel.mutable_shared_bytes());
    kernel.set_priority(static_cast<int>(std::clamp(Number(get("priority")), -1e9, 1e9)));
    kernel.set_deterministic(Flag(get("deterministic")));
    std::vector<std::string> headers;
    for (const Item& header : get("headers").each()) headers.push_back(Text(header));
    AddSources(get("source"), kernel, headers);
  }

  void AddParameter(const Item& item, v1::Kernel& kernel) {
    // In TOML, a line that is added at the end of a file falls into its last table.
    if (!item.is_table() && std::ranges::count(KernelKeys(), item.key) > 0)
      Fail(item, fmt::format("{0} belongs above [parameters]; for a parameter of that name, write "
                             "{0} = {{ values = [...] }}",
                             item.key));
    v1::Parameter& parameter = From(item, kernel.add_parameters());
    parameter.set_name(item.key);
    const Item& values =
        item.is_table() ? Required(Only(item, {"values", "default", "passing"}), "values") : item;
    SetExpression(values, parameter.mutable_values());
    if (values.kind == Item::Kind::kNumber || values.kind == Item::Kind::kBool)
      *parameter.mutable_values() = "[" + values.text + "]";
    if (const Item& passing = item["passing"])
      parameter.set_passing(Checked(passing, ParseName<v1::Passing>(Text(passing))));
    const Item& favourite = item["default"];
    if (!favourite) return;
    From(favourite, parameter.mutable_default_value()) = favourite.Literal();
    const StatusOr<Expression::Value> listed =
        Expression::ValueOf(fmt::format("{} in ({})", favourite.Literal(), parameter.values()));
    if (listed.ok() && !listed->truth())
      Fail(favourite, fmt::format("the default of {} is not one of its values", item.key));
  }
};

}  // namespace

StatusOr<DefinitionFile> ReadKernelToml(const Item& root, const std::filesystem::path& path) {
  return TomlReader(path).Read(root);
}

}  // namespace hone
