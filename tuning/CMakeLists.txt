hone_library(hone_tuning
  anchor.cc blueprint.cc artifact.cc bundle.cc calibration.cc configurations.cc contest.cc cuda_version.cc
  drift.cc explorer.cc features.cc limit.cc loop.cc measurer.cc message_hash.cc names.cc numerics.cc offer.cc parts.cc placement.cc plan.cc
  prediction.cc race.cc recording.cc registry.cc search.cc select.cc space.cc surrogate.cc tensor.cc
  text.cc trial.cc tuner.cc verdict.cc
  expression/element.cc expression/expression.cc expression/functions.cc expression/syntax.cc
  expression/value.cc
  USES hone_base hone_proto absl::inlined_vector
  HIDES Eigen3::Eigen)
