#include <answers.h>
#include <hip/hip_runtime.h>

extern "C" __global__ void store(int* to, int value) {
  if (to) *to = value;
}

int Launch() {
  int count = 0;
  if (hipGetDeviceCount(&count) == hipSuccess && count) store<<<1, 1>>>(nullptr, answer());
  return count && hipDeviceSynchronize() != hipSuccess ? -1 : answer();
}
