#include "client/formats/tunable_op.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "base/numbers.h"
#include "client/formats/text_file.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone {
namespace {

using Words = std::vector<std::string>;

// A BLAS call's arguments, which are column-major.
struct Gemm {
  std::string transposes;             // Of A and B, such as "tn".
  std::array<int64_t, 3> sizes = {};  // m, n and k.
  int64_t batch = 1;
  std::array<int64_t, 3> leading = {};  // Of A, B and C; zero if not given.
};

// Such as "tn_4096_16_14336_B_8_ld_14336_14336_4096".
StatusOr<Gemm> ParseGemm(const std::string& text) {
  const Words words = absl::StrSplit(absl::AsciiStrToLower(text), '_');
  Gemm gemm{words[0]};
  size_t next = 1;
  const auto take = [&](std::span<int64_t> numbers) {
    for (int64_t& number : numbers) {
      HONE_ASSIGN_OR_RETURN(number, ParseCount(next < words.size() ? words[next++] : ""));
    }
    return OkStatus();
  };
  const auto follows = [&](const char* word) {
    const bool found = next < words.size() && words[next] == word;
    if (found) ++next;
    return found;
  };
  HONE_RETURN_IF_ERROR(take(gemm.sizes));
  if (follows("b")) HONE_RETURN_IF_ERROR(take({&gemm.batch, 1}));
  if (follows("ld")) HONE_RETURN_IF_ERROR(take(gemm.leading));
  if (next < words.size() || gemm.transposes.size() != 2 ||
      gemm.transposes.find_first_not_of("nt") != std::string::npos)
    return BadInput("it is not of the form tn_M_N_K[_B_BATCH][_ld_A_B_C]");
  return gemm;
}

// A column-major matrix is its transpose in row-major order, which is `rows` by `columns`.
StatusOr<v1::Tensor> Transposed(const Gemm& gemm, v1::DType dtype, int64_t rows, int64_t columns,
                                char transpose, int64_t leading) {
  const auto [lines, length] =
      transpose == 'n' ? std::pair(rows, columns) : std::pair(columns, rows);
  const int64_t pitch = std::max(leading, length);  // BLAS allows less for a single line.
  HONE_RETURN_IF_ERROR(Canonical(MakeTensor(dtype, {gemm.batch, lines, pitch})).status());
  std::vector<int64_t> shape = {rows, columns};
  std::vector<int64_t> strides = {transpose == 'n' ? pitch : 1, transpose == 'n' ? 1 : pitch};
  if (gemm.batch != 1) {
    shape.insert(shape.begin(), gemm.batch);
    strides.insert(strides.begin(), lines * pitch);
  }
  return Canonical(MakeTensor(dtype, shape, strides));
}

// C = A B is, transposed, C' = B' A'.
StatusOr<v1::Problem> ProductOf(const std::string& parameters, v1::DType dtype) {
  HONE_ASSIGN_OR_RETURN(const Gemm gemm, ParseGemm(parameters));
  const auto [m, n, k] = gemm.sizes;
  v1::Problem problem;
  problem.set_operation("matmul");
  HONE_ASSIGN_OR_RETURN(*problem.add_inputs(),
                        Transposed(gemm, dtype, n, k, gemm.transposes[1], gemm.leading[1]));
  HONE_ASSIGN_OR_RETURN(*problem.add_inputs(),
                        Transposed(gemm, dtype, k, m, gemm.transposes[0], gemm.leading[0]));
  HONE_ASSIGN_OR_RETURN(*problem.add_outputs(),
                        Transposed(gemm, dtype, n, m, 'n', gemm.leading[2]));
  return problem;
}

// Each line's fields, of which there are at least two. Spreadsheets quote them, leave columns empty
// before the first, and may part them with semicolons, tabs, or what a line such as "sep=|" names.
std::vector<Words> RowsOf(const std::string& text) {
  std::string separators = ",;\t";
  std::vector<Words> rows;
  for (std::string& line : Words(absl::StrSplit(text, '\n'))) {
    std::erase(line, '"');
    if (absl::StartsWithIgnoreCase(line, "sep="))
      separators += std::exchange(line, {}).substr(4, 1);
    Words& fields = rows.emplace_back(absl::StrSplit(line, absl::ByAnyChar(separators)));
    for (std::string& field : fields) absl::StripAsciiWhitespace(&field);
    fields.erase(fields.begin(), std::ranges::find_if_not(fields, &std::string::empty));
    fields.resize(std::max<size_t>(fields.size(), 2));
  }
  return rows;
}

}  // namespace

bool IsTunableOpCsv(std::string_view text) {
  return std::ranges::any_of(
      RowsOf(CleanText(text.substr(0, 4096), "").value_or("")), [](const Words& fields) {
        return !absl::StrContains(fields[0], '#') && !fields[1].empty() &&
               (fields[0] == "Validator" || absl::StrContains(fields[0], "TunableOp_"));
      });
}

StatusOr<std::vector<WorkloadLine>> ParseTunableOpCsv(std::string_view text, std::string_view name,
                                                      std::vector<std::string>& warnings) {
  HONE_ASSIGN_OR_RETURN(const std::string clean, CleanText(text, name));
  std::vector<WorkloadLine> workload;
  std::set<std::string> seen;
  const auto warn = [&](const std::string& origin, const std::string& what) {
    if (seen.insert(what).second) warnings.push_back(fmt::format("{}: {}", origin, what));
  };
  int number = 0;
  for (const Words& fields : RowsOf(clean)) {
    const std::string origin = fmt::format("{}:{}", name, ++number);
    if (fields[0].empty() || fields[0] == "Validator" || fields[0].starts_with('#')) continue;
    const Words op = absl::StrSplit(fields[0], '_');
    if (op.size() < 3 || !op[0].ends_with("TunableOp") ||
        !std::ranges::all_of(op[0], absl::ascii_isalnum))
      return BadInput("{}: '{:.60}' is not an operator such as GemmTunableOp_BFloat16_TN", origin,
                      fields[0]);
    const bool tf32 = absl::EqualsIgnoreCase(op[1], "tf32");
    const v1::DType dtype = ParseDType(tf32 ? "f32" : op[1]).value_or(v1::DTYPE_UNSPECIFIED);
    if (!op[0].starts_with("Gemm") || !IsFloat(dtype)) {
      warn(origin,
           fmt::format("rows of {:.80} are left out: Hone reads only plain and biased products",
                       fields[0]));
      continue;
    }
    StatusOr<v1::Problem> problem = ProductOf(fields[1], dtype);
    if (!problem.ok())
      return Within(fmt::format("{}: '{:.80}'", origin, fields[1]), problem.status());
    problem->mutable_numerics()->set_tf32(tf32);
    if (op[0].starts_with("GemmAndBias"))
      *problem->add_inputs() =
          *Canonical(MakeTensor(dtype, {*problem->outputs(0).shape().rbegin()}));
    if (seen.insert(ProblemText(*problem)).second) workload.push_back({origin, *problem});
  }
  if (workload.empty()) return BadInput("{} holds no product that matmul does", name);
  return workload;
}

}  // namespace hone
