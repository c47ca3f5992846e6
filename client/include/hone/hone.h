// Hone's C++ API. It is the only header to include: those behind it may move.
#pragma once

#include "client/cpp/client.h"
#include "client/cpp/tunable.h"
#include "client/formats/definition.h"
#include "client/formats/workload.h"
