// Compiles a kernel with hiprtc, which needs no GPU. `--maps` also prints what the process loaded.

#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <string>

namespace {

constexpr char kKernel[] = R"(
#include <hip/hip_runtime.h>
extern "C" __global__ void twice(float* x) { x[threadIdx.x] *= 2; }
)";

void Require(hiprtcResult result, const char* step) {
  if (result == HIPRTC_SUCCESS) return;
  std::cerr << step << " failed: " << hiprtcGetErrorString(result) << "\n";
  std::exit(1);
}

}  // namespace

int main(int argc, char** argv) {
  int version = 0;
  if (hipRuntimeGetVersion(&version) != hipSuccess) {
    std::cerr << "hipRuntimeGetVersion failed\n";
    return 1;
  }
  std::cout << "loaded HIP " << version << "\n";

  hiprtcProgram program;
  const char* options[] = {"--gpu-architecture=gfx90a"};
  size_t size = 0;
  Require(hiprtcCreateProgram(&program, kKernel, "twice.hip", 0, nullptr, nullptr), "hiprtcCreateProgram");
  Require(hiprtcCompileProgram(program, 1, options), "hiprtcCompileProgram");
  Require(hiprtcGetCodeSize(program, &size), "hiprtcGetCodeSize");
  std::cout << "compiled a kernel for gfx90a: " << size << " bytes\n";

  if (argc > 1 && std::string(argv[1]) == "--maps") std::cout << std::ifstream("/proc/self/maps").rdbuf();
  Require(hiprtcDestroyProgram(&program), "hiprtcDestroyProgram");
}
