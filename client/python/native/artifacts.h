#pragma once

#include <nanobind/nanobind.h>

#include "client/cpp/connection/connection.h"

namespace hone::python {

void DefineArtifacts(nanobind::module_& module);

// As _native.pyi describes them.
nanobind::tuple ObtainArtifact(const Connection& daemon, const std::string& key,
                               double patience_seconds, bool held);
void DepositArtifact(const Connection& daemon, const std::string& key, const std::string& label,
                     const nanobind::bytes& content, double seconds);

}  // namespace hone::python
