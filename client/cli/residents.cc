// The commands for tensors that stay in the daemon.
#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "client/formats/npy.h"
#include "tuning/problem/names.h"
#include "tuning/problem/tensor.h"

namespace hone::cli {
namespace {

// With no name, all of them.
Status PrintResidents(const Connection& daemon, bool json, const std::string& name = "") {
  HONE_ASSIGN_OR_RETURN(const v1::ListResidentsResponse list, daemon.ListResidents());
  Table table = {{"name", "tensor", "MiB", "shared"}};
  for (const v1::Resident& resident : list.residents()) {
    if (!name.empty() && resident.name() != name) continue;
    const v1::Tensor& tensor = resident.tensor();
    table.push_back({resident.name(), TensorText(tensor),
                     fmt::format("{:.1f}", static_cast<double>(SpanBytes(tensor)) / (1 << 20)),
                     resident.shared() ? "yes" : "no"});
    if (!json) continue;
    PrintJson({{"name", resident.name()},
               {"dtype", NameOf(tensor.dtype())},
               {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())},
               {"bytes", SpanBytes(tensor)},
               {"shared", resident.shared()}});
  }
  if (!json) PrintTable(list.residents().empty() ? Table{{"no residents"}} : table);
  return OkStatus();
}

}  // namespace

Status Keep(const Invocation& invocation, const Connection& daemon) {
  HONE_ASSIGN_OR_RETURN(Array array, ReadNpy(invocation.words[1]));
  array = InRowMajorOrder(std::move(array));
  HONE_RETURN_IF_ERROR(
      daemon.Keep(invocation.words[0], array.tensor, array.bytes, invocation.shared));
  return PrintResidents(daemon, invocation.json, invocation.words[0]);
}

Status Drop(const Invocation& invocation, const Connection& daemon) {
  HONE_RETURN_IF_ERROR(daemon.Drop(invocation.words[0]));
  if (invocation.json) {
    PrintJson({{"name", invocation.words[0]}, {"dropped", true}});
  } else {
    fmt::print("{}: dropped\n", invocation.words[0]);
  }
  return OkStatus();
}

Status ListResidents(const Invocation& invocation, const Connection& daemon) {
  return PrintResidents(daemon, invocation.json);
}

}  // namespace hone::cli
