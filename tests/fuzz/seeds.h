// The texts from which the fuzzers start.
#pragma once

#include <array>

namespace hone::fuzz {

inline constexpr std::array kProblems = {
    "matmul m=256 n=4096 k=1024 dtype=bf16 layout=nt bias=true activation=gelu alpha=2 beta=1",
    "matmul m=1 n=4097 k=513 dtype=f16 layout=nn batch=3 deterministic=true",
    "matmul m=16 n=4096 k=4096 dtype=fp8 layout=nt scales=row",
    "matmul m=64 n=64 k=64 dtype=f32 precision=int8",
    "matmul m=512 n=512 k=512 dtype=bf16 only=portable,loading=cyclic",
    "matmul f32[5,2,3]@16 f32[3,4]:[1,3] -> f32[5,2,4] tf32=true",
    "matmul m=64 n=72 k=80 dtype=f16 epilogue=h=acc+bias;where(h>-1e-3,gelu(h)/skip,inf),f32(h)",
    "conv c=8 size=9x9 k=8 filter=3 channels=first epilogue=max(acc*bias,0)",
    "conv n=64 c=3 size=224x224 k=64 filter=7x7 stride=2 pad=3 dtype=bf16",
    "conv n=2 c=64 size=14x14 k=64 filter=3x3 dilation=2 groups=4 dtype=f16",
    "conv pass=dgrad n=4 c=64 size=56x56 k=64 filter=3x3 pad=1 dtype=f32",
    "conv pass=wgrad n=4 c=8 size=9x9x9 k=8 filter=3x3x3 dtype=f16",
    "knn queries=16 n=100000 dim=768 k=10 metric=cosine dtype=f16",
    "knn queries=1 n=1000 dim=100 k=2000 metric=manhattan dtype=f32",
    "softmax rows=64 cols=128256 dtype=bf16",
    "layernorm rows=4096 cols=768 dtype=f16 weight=true bias=true eps=1e-5",
    "rmsnorm rows=8 cols=4096 dtype=bf16 weight=true",
    "reduce fn=argmax rows=7 cols=50257 dtype=f32",
    "batchnorm f16[8,7,7,64] f32[64] f32[64]"};

inline constexpr std::array kExpressions = {
    "[2**i for i in range(n) if i % 2 == 0] + list(range(32, 1024 + 1, 32))",
    "0 < n * x <= 1024 and not (n // 3 in [1, 2] or word != 'a') if n else -x",
    "max(min(n, 3), abs(-x), cdiv(n, 2)) + (n << 3 | 0x1f) / 1e3 + [1, 2, 3][-1]",
    "int(x) + float(n) + len([n, x]) + ceil(log2(n)) + round(sqrt(x))"};

inline constexpr const char* kCsv =
    "Validator,PT_VERSION,2.11.0\n"
    "GemmAndBiasTunableOp_BFloat16_TN,tn_24_16_32_ld_32_32_24,Default,0.1\n"
    "GemmTunableOp_float_NT,nt_3_4_5\n"
    "GemmStridedBatchedTunableOp_Half_NN,nn_3_4_5_B_6_ld_3_5_3\n"
    "ScaledGemmTunableOp_Float8_e4m3fn_TN,tn_1_2_3_rw_0\n";

inline constexpr std::array kRecordings = {
    R"({"tune_params": {"a": [1, 2], "b": ["x", 0.5]}, "cache": {
      "1,x": {"a": 1, "b": "x", "time": 2.5},
      "2,0.5": {"a": 2, "b": 0.5, "time": "RuntimeFailedConfig"}}})",
    R"({"results": [{"configuration": {"a": 1}, "invalidity": "correct",
      "measurements": [{"name": "time", "value": 1.5}]}]})"};

// Both name the file k.cu.
inline constexpr const char* kT1 = R"({
  "General": {"BenchmarkName": "k"},
  "ConfigurationSpace": {
    "TuningParameters": [
      {"Name": "x", "Type": "int", "Values": "[32, 64]", "Default": 32},
      {"Name": "y", "Type": "int", "Values": "[2**i for i in range(3)]"}],
    "Conditions": [{"Expression": "x * y <= 128", "Parameters": ["x", "y"]}]},
  "Search": {"Name": "Random"},
  "Budget": [{"Type": "ConfigurationCount", "BudgetValue": 5}],
  "KernelSpecification": {
    "Language": "CUDA", "CompilerOptions": ["-DA=1"], "KernelName": "k", "KernelFile": "k.cu",
    "ProblemSize": [64, 8], "GridDivX": ["x"], "GridDivY": ["y"],
    "LocalSize": {"X": "x", "Y": "y"}, "GlobalSize": {"X": "64", "Y": "8 // y"},
    "Arguments": [
      {"Name": "out", "Type": "float", "MemoryType": "Vector", "AccessType": "WriteOnly",
       "Size": "ProblemSize[0] * ProblemSize[1]", "FillType": "Constant", "FillValue": 0},
      {"Name": "in", "Type": "float", "MemoryType": "Vector", "AccessType": "ReadOnly",
       "MemType": "Constant", "Size": 25, "FillType": "Random"},
      {"Name": "width", "Type": "int32", "MemoryType": "Scalar", "FillValue": 64}]}})";

inline constexpr const char* kToml = R"toml(source = "k.cu"
grid = "min(B, cdiv(n, T))"
block = "T"
arguments = [
  { name = "bins", type = "u32", shape = [256], access = "accumulate" },
  { name = "data", type = "u8", shape = ["n", 2], sample = "min(128 + 24 * abs(normal), 255)" },
  { name = "count", type = "i64", value = "n" },
]
sizes = { n = { anchored = true, default = 1000 } }

[[kernels]]
function = "k"
parameters = { B = [512, 2048], T = "range(32, 129, 32)", KIND = ["a", "b"] }
defines = { C = "T // 2" }
conditions = ["B * 32 >= T"]
shared_bytes = "T * 4"
)toml";

}  // namespace hone::fuzz
