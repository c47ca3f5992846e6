#include "client/python/native/artifacts.h"

#include <nanobind/stl/string.h>

#include "base/hash.h"
#include "client/cpp/ledger.h"
#include "client/python/native/errors.h"
#include "tuning/family/offer.h"

namespace hone::python {
namespace {

struct HeldClaim {
  std::shared_ptr<void> claim;
};

}  // namespace

void DefineArtifacts(nb::module_& module) {
  nb::class_<HeldClaim>(module, "Claim").def("release", [](HeldClaim& held) {
    held.claim.reset();
  });
  module.def("summary_of_ledger",
             [](const std::string& folder) { return internal::SummaryOfLedger(folder); });
}

nb::tuple ObtainArtifact(const Connection& daemon, const std::string& key, double patience_seconds,
                         bool held) {
  v1::ObtainRequest request;
  request.set_key(Hash(key));
  request.set_patience_seconds(patience_seconds);
  request.set_held(held);
  Obtained got = ValueOrRaise(Blocking([&] { return daemon.Obtain(request); }));
  if (!got.artifact) return nb::make_tuple(nb::none(), 0.0, HeldClaim{std::move(got.claim)});
  return nb::make_tuple(nb::bytes(got.content.data(), got.content.size()), got.artifact->seconds(),
                        HeldClaim());
}

void DepositArtifact(const Connection& daemon, const std::string& key, const std::string& label,
                     const nb::bytes& content, double seconds) {
  v1::Artifact artifact;
  artifact.set_key(Hash(key));
  artifact.set_label(Printable(label));
  artifact.set_seconds(seconds);
  const std::string_view bytes(content.c_str(), content.size());
  if (const Status status = Blocking([&] { return daemon.Deposit(artifact, bytes); }); !status.ok())
    Raise(status);
}

}  // namespace hone::python
