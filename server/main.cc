#include "kernels/families/builtin.h"
#include "server/program.h"

int main(int argc, char** argv) {
  return hone::server::DaemonMain(argc, argv, hone::kernels::BuiltinFamilies());
}
