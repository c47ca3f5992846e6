hone_library(hone_storage
  artifact_store.cc batch.cc database.cc heads.cc record.cc schema.cc store.cc store_file.cc tables.cc
  upkeep.cc verdict_cache.cc
  shared/folder.cc shared/job_folders.cc shared/postgres.cc shared/postgres_artifact_store.cc
  shared/postgres_session.cc shared/tier.cc
  USES hone_tuning
  HIDES PkgConfig::lz4 SQLite::SQLite3)
target_include_directories(hone_storage SYSTEM PRIVATE ${libpq_INCLUDE_DIRS})
