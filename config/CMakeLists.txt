hone_library(hone_config address.cc config.cc enclosure.cc found_file.cc secrets.cc settings.cc terms.cc
  values.cc
  USES hone_tuning
  HIDES tomlplusplus::tomlplusplus)
