// Puts so many verdicts into the configured store, for bench/scale.
#include <absl/strings/numbers.h>

#include "bench/full_store.h"

namespace hone::bench {
namespace {

Status Fill(int count) {
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, Client::Connect());
  const Connection& daemon = client->connection();
  HONE_ASSIGN_OR_RETURN(const v1::Verdict model, TuneModel(daemon));
  HONE_RETURN_IF_ERROR(daemon.Stop().status());
  return Populate(daemon.config(), model, count);
}

}  // namespace
}  // namespace hone::bench

int main(int argc, char** argv) {
  int count = 0;
  const hone::Status status = argc == 2 && absl::SimpleAtoi(argv[1], &count)
                                  ? hone::bench::Fill(count)
                                  : hone::BadInput("usage: fill_store COUNT");
  if (!status.ok()) fmt::print(stderr, "{}\n", status.ToString());
  return status.ok() ? 0 : 1;
}
