hone_library(hone_launch launch/host_gauges.cc launch/host_meter.cc launch/host_steps.cc launch/launcher.cc
  launch/tolerance.cc
  USES hone_tuning
  HIDES ${CMAKE_DL_LIBS})
hone_library(hone_compile compile/submitted.cc compile/toolchain.cc USES hone_tuning)
hone_embed(hone_compile standard_headers kernels/compile/*.cuh)
hone_library(hone_measure
  measure/cpu.cc measure/cpu_peak.cc measure/device.cc measure/energy.cc measure/instruments_code.cc
  measure/nvml.cc measure/probe.cc measure/sample_judge.cc measure/samples.cc measure/seeded_judge.cc
  measure/testbed.cc
  USES hone_launch
  HIDES hone_compile hwy::hwy TBB::tbb)
hone_embed(hone_measure instruments kernels/measure kernels/device)

if(HONE_HAS_CUDA)
  target_sources(hone_launch PRIVATE
    launch/cublaslt.cc launch/driver.cc launch/gpu_loader.cc launch/gpus.cc launch/kernel.cc
    launch/module.cc launch/stopwatch.cc launch/stream_gauges.cc launch/vendor.cc)
  if(CUDNN_HEADERS)
    target_sources(hone_launch PRIVATE launch/cudnn.cc)
    target_include_directories(hone_launch SYSTEM PRIVATE ${CUDNN_HEADERS})
  else()
    target_sources(hone_launch PRIVATE launch/no_cudnn.cc)
  endif()
  hone_embed(hone_launch gauges kernels/launch/*.ptx)
  target_sources(hone_compile PRIVATE compile/nvrtc.cc)
  target_sources(hone_measure PRIVATE measure/gpu.cc measure/gpu_instruments.cc measure/gpu_memory.cc)
else()
  foreach(part launch compile measure)
    target_sources(hone_${part} PRIVATE ${part}/no_cuda.cc)
  endforeach()
endif()
foreach(part launch compile measure)
  target_link_libraries(hone_${part} PRIVATE $<TARGET_NAME_IF_EXISTS:cuda_headers>)
endforeach()

file(GLOB_RECURSE shared_sources CONFIGURE_DEPENDS common/*.cc product/*.cc)
hone_library(hone_families families/builtin.cc ${shared_sources} USES hone_tuning HIDES hwy::hwy TBB::tbb)
hone_family_code(hone_families kernels/families/precision)
hone_family_code(hone_families kernels/families/source)

# The operations that the daemon serves.
hone_list_families(hone_families builtin
  kernels/families/batchnorm
  kernels/families/conv
  kernels/families/knn
  kernels/families/matmul
  kernels/families/normgrad
  kernels/families/rows
)

file(GLOB inner_loops common/cpu.cc product/cpu/*.cc families/*/cpu*.cc families/*/reference.cc)
set_source_files_properties(${inner_loops} PROPERTIES COMPILE_OPTIONS -O3)
set_property(SOURCE families/knn/cpu_micro.cc APPEND PROPERTY COMPILE_OPTIONS -fno-trapping-math -ffp-contract=fast)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64) # GCC 12 crashes as it vectorises a running fmax there.
  set_property(SOURCE families/knn/reference.cc APPEND PROPERTY COMPILE_OPTIONS -fno-tree-vectorize)
endif()
# Highway has these include themselves.
file(GLOB loners families/*/cpu_micro.cc product/cpu/micro.cc product/cpu/pack.cc measure/cpu_peak.cc)
set_source_files_properties(${loners} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
