version: v2
lint:
  use: [STANDARD, COMMENTS]
  ignore: [hone/worker] # Private to one build.
  ignore_only:
    ENUM_VALUE_PREFIX: [hone/v1/problem.proto] # It would have D_TYPE_F32.
breaking:
  use: [FILE]
  ignore: [hone/worker]
