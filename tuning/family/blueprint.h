// A definition that has been checked, with its expressions parsed.
#pragma once

#include <map>

#include "hone/v1/definition.pb.h"
#include "hone/v1/verdict.pb.h"
#include "tuning/family/configurations.h"

namespace hone {

// Where a definition's fields were written, such as "saxpy.toml:7", by their addresses.
using Origins = std::map<const void*, std::string>;

// A Data.fill has these names after the sizes.
inline const Names kFillNames = {"i", "uniform", "normal"};

inline bool IsInput(const v1::Operand& operand) {
  return operand.access() == v1::ACCESS_READ || operand.access() == v1::ACCESS_UPDATE;
}
inline bool IsOutput(const v1::Operand& operand) {
  return operand.access() != v1::ACCESS_READ && operand.access() != v1::ACCESS_VALUE;
}

// The one that it names, or that its file's extension suggests.
v1::Compiler CompilerOf(const v1::Kernel& kernel);
inline bool IsForHost(v1::Compiler compiler) {
  return compiler == v1::COMPILER_CC || compiler == v1::COMPILER_CXX;
}

// Its expressions are in the sizes, and then in its parameters.
struct KernelBlueprint {
  const v1::Kernel* kernel;
  std::vector<Expression> values = {};  // By parameter.
  std::map<size_t, Expression> defaults = {};
  std::vector<Expression> conditions = {};
  std::vector<Expression> defines = {};
  std::vector<Expression> grid = {};
  std::vector<Expression> block = {};
  std::vector<Expression> shared_bytes = {};  // One or none.
  std::map<int, Expression> scalars = {};     // By operand.

  StatusOr<Configurations> Configure(const Configurations::Point& sizes) const;
};

struct Blueprint {
  // Fails with kInvalidArgument, naming the origin of what is wrong where it is known.
  static StatusOr<Blueprint> Parse(std::shared_ptr<const v1::Definition> definition,
                                   const Origins& origins = {});

  // Every size's value: what is `given`, or else its default. Only those at the positions `needed`
  // must have one.
  StatusOr<Configurations::Point> Sizes(const std::map<std::string, int64_t>& given,
                                        std::set<int> needed) const;

  std::shared_ptr<const v1::Definition> definition;
  Names sizes = {};
  std::map<int, Expression> size_defaults = {};
  std::vector<std::vector<Expression>> shapes = {};  // By operand.
  std::vector<KernelBlueprint> kernels = {};         // Highest priority first.
  std::optional<KernelBlueprint> reference = {};
};

}  // namespace hone
