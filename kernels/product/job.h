// What a family asks of the main loops: a product, and any parts of the kernel that it supplies
// itself. kernels/device/parts.cuh and each loop's .cu file say what device code needs of a part.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "kernels/product/arguments.h"
#include "tuning/family/plan.h"

namespace hone::kernels::product {

// A type of device code, and the value of it that the kernel gets as a parameter.
struct Part {
  std::string file;  // That defines the type.
  std::string type;  // It may use the constants ELEMENT_A, ELEMENT_B and OUTPUT.
  v1::Argument argument = ScalarArgument(char{});     // This one suits a struct with no members.
  std::map<std::string, std::string> constants = {};  // Further ones that its file uses.
};

struct Operand {
  Part part;
  v1::Argument map = NoMapArgument();  // For the copy engine.
};

// Gets the lines of a stage that one block fetches.
using OperandMaker = std::function<Operand(int lines)>;

struct Epilogue {
  Part part;
  // Zero if it finishes one element at a time. Otherwise it writes whole strips, whose width must
  // be a multiple of this.
  int strip_columns = 0;
};

// With no parts, the factors are matrices, tiles go in bands, and the product's terms are fused.
struct Job {
  std::string family;  // Its kernels are named hone_FAMILY_LOOP, and its CPU's is FAMILY_blocked.
  Product product;

  // Each loop has its own kind of operand, so a job with one is for a single loop. The product's
  // buffer and strides for it then only state its type and alignment.
  OperandMaker a = {}, b = {};
  std::optional<Part> scheduler = {};
  std::optional<Epilogue> epilogue = {};

  // Every loop can take it.
  bool is_elementwise() const {
    return !a && !b && !scheduler && (!epilogue || epilogue->strip_columns == 0);
  }
  // C' = B' A' may stand in for it.
  bool transposes() const { return !a && !b && !scheduler && !epilogue && !product.fusion.jumps(); }
  bool TakesStripsOf(int columns) const {
    return !epilogue || epilogue->strip_columns == 0 || columns % epilogue->strip_columns == 0;
  }
};

// These give the job's own part, or the usual one. `planned` is the job's product, or its
// transpose.
Part EpilogueOf(const Job& job, const Product& planned);
Part SchedulerOf(const Job& job);

// The output, if its rows are contiguous and the loop is to store them.
std::optional<Lines> RowsToStore(const Job& job, const Product& planned);

// The kernel of gpu/LOOP.cu, with the constants KERNEL, ELEMENT_A, ELEMENT_B and OUTPUT.
v1::KernelStep LoopKernel(std::string_view loop, const Job& job, const Product& planned);

// Gives the kernel the constants ROLE_FILE and ROLE_PART, and returns the part's argument. The
// roles are A, B, SCHEDULER and EPILOGUE.
v1::Argument Attach(const std::string& role, Part part, v1::KernelStep& kernel);

}  // namespace hone::kernels::product
