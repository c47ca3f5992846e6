file(GLOB sources CONFIGURE_DEPENDS */*.cc)
hone_library(hone_tuning ${sources} USES hone_base hone_proto absl::inlined_vector HIDES Eigen3::Eigen)
