hone_library(hone_config address.cc config.cc settings.cc
  USES hone_tuning
  HIDES tomlplusplus::tomlplusplus)
