// Multiplies two matrices in the daemon, which needs no CUDA in this program.
#include <hone/hone.h>

#include <array>
#include <cstring>
#include <iostream>

namespace {

template <size_t kSize>
std::string_view Bytes(const std::array<float, kSize>& values) {
  return {reinterpret_cast<const char*>(values.data()), sizeof values};
}

hone::Status Multiply() {
  const std::array<float, 6> a = {1, 2, 3, 4, 5, 6};
  const std::array<float, 3> b = {1, 10, 100};
  hone::v1::Problem problem;
  problem.set_operation("matmul");
  *problem.add_inputs() = hone::MakeTensor(hone::v1::DTYPE_F32, {2, 3});
  *problem.add_inputs() = hone::MakeTensor(hone::v1::DTYPE_F32, {3, 1});

  HONE_ASSIGN_OR_RETURN(const auto client, hone::Client::Connect());
  HONE_ASSIGN_OR_RETURN(const hone::Executed done,
                        client->Execute(problem, std::array{Bytes(a), Bytes(b)}));
  std::array<float, 2> c{};
  std::memcpy(c.data(), done.outputs[0].data(), sizeof c);
  std::cout << c[0] << ' ' << c[1] << " by " << done.answer.strategy().name() << '\n';
  return hone::OkStatus();
}

}  // namespace

int main() {
  const hone::Status status = Multiply();
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
