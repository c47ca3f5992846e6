hone_library(hone_config address.cc config.cc secrets.cc settings.cc values.cc
  USES hone_tuning
  HIDES tomlplusplus::tomlplusplus)
