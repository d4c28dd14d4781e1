// Runs the kernel if there is a GPU. With none, it shows that the program and its runtime load.

#include <cstdlib>
#include <iostream>

#include "saxpy.h"

int main() {
  int version = 0, gpus = 0;
  if (hipRuntimeGetVersion(&version) != hipSuccess) return 1;
  std::cout << "loaded HIP " << version << "\n";
  if (hipGetDeviceCount(&gpus) != hipSuccess || gpus == 0) {
    std::cout << "no GPU, so the kernel was not launched\n";
    return 0;
  }
  std::vector<float> y = {10};
  if (hipError_t status = Saxpy(2, {3}, y)) {
    std::cerr << "the kernel failed: " << hipGetErrorName(status) << "\n";
    return 1;
  }
  if (std::getenv("ACCEL_MOCK_GPU")) {
    std::cout << "launched the kernel on the mock GPU\n";
  } else {
    std::cout << "2 * 3 + 10 = " << y[0] << "\n";
  }
}
