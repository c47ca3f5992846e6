// Files that define an operation by its source: Hone's TOML, and T1 in either dialect.
#pragma once

#include <filesystem>

#include "client/formats/npy.h"
#include "hone/v1/messages.pb.h"
#include "tuning/family/blueprint.h"

namespace hone {

struct DefinitionFile {
  std::shared_ptr<v1::Definition> definition = std::make_shared<v1::Definition>();
  Origins origins = {};
  v1::TuneRequest wishes = {};             // The search and the budget that a T1 file asks for.
  std::vector<int64_t> problem_size = {};  // Kernel Tuner's.
  Status untunable = {};  // If set, `definition` has only the parameters and the conditions.
};

// Whether the name ends in .toml or .json.
bool IsDefinitionFile(const std::filesystem::path& path);

// Reads and checks it, with its sources and data. An error names the file, the line and the cause.
StatusOr<DefinitionFile> ReadDefinitionFile(const std::filesystem::path& path);

// The same, ready for Client::Define.
StatusOr<v1::Definition> ReadDefinition(const std::filesystem::path& path);

// A kernel's configurations at the sizes that are among a problem's attributes.
StatusOr<Configurations> ConfigurationsOf(const Blueprint& blueprint, const KernelBlueprint& kernel,
                                          const v1::Problem& problem);

// An array as an operand's data. f32, f64, i32 and i64 are converted to its type, but no float to
// an integer.
StatusOr<v1::Data> DataOf(Array array, v1::DType dtype);

// Tunes on this array in place of the input's own sample.
Status SetSample(v1::Definition& definition, const std::string& name, Array array);

// Replaces the tolerance of each output that is compared.
void SetTolerance(v1::Definition& definition, std::optional<double> relative,
                  std::optional<double> absolute);

}  // namespace hone
