// Hone's C++ API. It is the only header to include: those behind it may move.
//
// The API is Client, Plan, Call, Connection, Tunable, LoadConfig, ReadDefinition, ParseProblem, the
// other functions that the manual names, and the types in their signatures. Whatever else these
// headers declare may change.
#pragma once

#include "client/cpp/client.h"
#include "client/cpp/tunable/tunable.h"
#include "client/formats/definition.h"
#include "client/formats/workload.h"
