hone_library(hone_storage database.cc schema.cc store.cc store_file.cc tables.cc
  USES hone_tuning
  HIDES SQLite::SQLite3)
