hone_library(hone_tuning
  loop.cc names.cc plan.cc registry.cc tensor.cc text.cc trial.cc tuner.cc
  USES hone_base hone_proto)
