// Callers' CUDA source: compiling it needs no GPU, and launching it from the C++ client does.

#include "base/files.h"
#include "client/formats/definition.h"
#include "kernels/compile/submitted.h"
#include "kernels/compile/toolchain.h"
#include "kernels/families/source/family.h"
#include "tests/gpu/cuda.h"
#include "tests/support/daemon.h"
#include "tests/support/environments.h"
#include "tests/support/gpu.h"
#include "tuning/family/plan.h"
#include "tuning/family/registry.h"

namespace hone::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* kScale = R"(
namespace demo {
__constant__ float weight;
template <int kTimes, typename T> __global__ void scale(T* x) { *x *= kTimes * weight; }
}
)";

fs::path Example(const std::string& name) {
  const fs::path beside = ProgramPath("examples");
  return (fs::exists(beside) ? beside : fs::path(__FILE__).parent_path() / "../../examples") /
         "kernels" / name;
}

StatusOr<std::string> Built(const v1::Module& module, const SourceFiles& files) {
  const Scratch folder;
  const fs::path before = fs::current_path();
  StatusOr<std::string> image = CompileSubmitted({module, files, Gpu()}, folder / "source");
  fs::current_path(before);
  return image;
}

v1::Module ScaleModule(v1::Compiler compiler, const std::string& source = "scale.cu") {
  v1::Module module;
  module.set_source(source);
  module.set_compiler(compiler);
  module.add_names("demo::scale<2, float>");
  module.add_names("demo::weight");
  return module;
}

TEST_CASE("The example kernels compile") {
  v1::Environment gpu;
  gpu.set_kind(v1::DEVICE_KIND_GPU);
  for (const char* name :
       {"saxpy.toml", "stencil.toml", "stencil.json", "transpose.toml", "histogram.toml"}) {
    INFO(name);
    const v1::Definition definition = Value(ReadDefinition(Example(name)));
    v1::Problem problem;
    for (const v1::Size& size : definition.sizes())
      (*problem.mutable_attributes())[size.name()] = "1000";
    const ProblemInstance instance =
        Value(ProblemInstance::Of(Value(source::NewFamily(definition)), problem, gpu,
                                  v1::TIMING_MODE_COLD, v1::OBJECTIVE_TIME));
    const Space space = instance.MakeSpace();
    for (const size_t point : {size_t{0}, space.size() - 1}) {
      v1::Plan plan = Value(instance.Plan(space[point]));
      v1::Module& module = *ModulesOf(plan).at(0);
      module.set_compiler(v1::COMPILER_NVRTC);
      CHECK(std::ssize(SymbolsOf(Value(Built(module, instance.code().sources)))) ==
            module.names_size());
    }
  }
}

TEST_CASE("What kernels commonly use needs no nvcc") {
  const std::map<std::string, std::string> bodies = {
      {"stdio.h", R"(printf("%d", 1); assert(x != nullptr);)"},
      {"math.h", "*x = rsqrt(M_PI * __ldg(x)) + make_float4(1, 2, 3, INFINITY).w;"},

      {"", "*x = tex1Dfetch<float>(0, 0);"},
      {"stdint.h",
       "\n#pragma unroll TIMES\nfor (uint8_t i = 0; i < *x; ++i) atomicAdd(x, "
       "__shfl_down_sync(~0U, *x, 1));"},
      {"cuda_fp16.h", "*x = __half2float(__float2half(*x));"},
      {"cuda_bf16.h", "*x = __bfloat162float(__float2bfloat16(*x));"},
      {"mma.h",
       "nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> c; "
       "nvcuda::wmma::fill_fragment(c, *x);"},
      {"cooperative_groups.h", "cooperative_groups::this_thread_block().sync();"},
      {"cub/warp/warp_reduce.cuh",
       "__shared__ cub::WarpReduce<float>::TempStorage s; *x = "
       "cub::WarpReduce<float>(s).Sum(*x);"}};

  for (const auto& [header, body] : bodies) {
    v1::Module module;
    module.set_source("k.cu");
    module.set_compiler(v1::COMPILER_NVRTC);
    module.set_prologue("#define TIMES 2\n");
    module.add_names("k");
    const std::string source = fmt::format("{}\n__global__ void k(float* x) {{ {} }}\n",
                                           header.empty() ? "" : "#include <" + header + ">", body);
    INFO(source);

    CHECK(SymbolsOf(Value(Built(module, {{"k.cu", source}}))).at("k") == "_Z1kPf");
  }
}

TEST_CASE("Mangled names are found by NVRTC and by nvcc and in a ready image") {
  const std::map<std::string, std::string> symbols = {
      {"demo::scale<2, float>", "_ZN4demo5scaleILi2EfEEvPT0_"},
      {"demo::weight", "_ZN4demo6weightE"}};
  const std::string image = Value(Built(ScaleModule(v1::COMPILER_NVRTC), {{"scale.cu", kScale}}));
  CHECK(SymbolsOf(image) == symbols);
  const SourceFiles ready = {{"scale.cubin", image.substr(0, image.rfind('\0'))}};
  v1::Module module = ScaleModule(v1::COMPILER_READY, "scale.cubin");
  CHECK(SymbolsOf(Value(Built(module, ready))) == symbols);
  module.add_names("other");
  CHECK_ERROR(Built(module, ready), kUnknown, "it has no other");

  const SourceFiles with_host_code = {
      {"scale.cu", "#include <vector>\nstd::vector<int> sizes;" + std::string(kScale)}};
  CHECK_ERROR(Built(ScaleModule(v1::COMPILER_NVRTC), with_host_code), kUnknown, "scale.cu(1)");
  if (FindCompiler(v1::COMPILER_NVCC).ok())
    CHECK(SymbolsOf(Value(Built(ScaleModule(v1::COMPILER_CUDA), with_host_code))) == symbols);
}

TEST_CASE("A CUDA error names the caller's file and line") {
  v1::Module module = ScaleModule(v1::COMPILER_CUDA);
  module.set_prologue("#define A 1\n#define B 2\n");
  const SourceFiles files = {{"scale.cu", "#include \"lib/a.h\"\n" + std::string(kScale)},
                             {"lib/a.h", "#include \"b.h\"\n"},
                             {"lib/b.h", "\n\n__device__ int x = missing;\n"}};
  CHECK_ERROR(Built(module, files), kUnknown, "lib/b.h(3): error");
}

TEST_CASE("A defined kernel resolves to a plan that updates in place exactly once", "[gpu]") {
  NeedGpu();
  const Daemon daemon({"tuning.level=minimal"});
  const auto client = Value(Client::Connect(daemon.config()));
  REQUIRE_OK(client->Define(Value(ReadDefinition(Example("saxpy.toml")))));
  const auto filled = [](int64_t n, float value) {
    const std::vector<float> values(n, value);
    return std::string(reinterpret_cast<const char*>(values.data()), n * sizeof value);
  };
  for (const int64_t n : {1000, 777}) {
    const PlanPtr plan =
        Value(client->Resolve(Call("saxpy").Input(v1::DTYPE_F32, {n}).Input(v1::DTYPE_F32, {n})));
    CHECK(plan->answer().source() == (n == 1000 ? v1::SOURCE_TUNED : v1::SOURCE_BUCKET));
    const Memory x(filled(n, 3));
    const Memory y(filled(n, 1));
    const Memory copy(n * 4);
    REQUIRE_OK(plan->Launch(std::array{x.get(), y.get(), y.get()}, nullptr, nullptr));
    CHECK(y.Read() == filled(n, 7));
    const float a = -1;
    REQUIRE_OK(plan->Launch(std::array{x.get(), y.get(), copy.get()}, nullptr, nullptr,
                            std::array<const void*, 1>{&a}));
    CHECK(copy.Read() == filled(n, 4));
    CHECK(y.Read() == filled(n, 7));
  }
}

}  // namespace
}  // namespace hone::test
