#include <hip/hip_runtime.h>

#include "saxpy.h"

__global__ void saxpy(size_t count, float a, const float* x, float* y) {
  size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) y[i] += a * x[i];
}

hipError_t Saxpy(float a, const std::vector<float>& x, std::vector<float>& y) {
  constexpr unsigned kThreads = 256;
  const size_t count = x.size(), bytes = count * sizeof(float);
  if (y.size() != count) return hipErrorInvalidValue;
  if (count == 0) return hipSuccess;

  float* device = nullptr;
  hipError_t status = hipMalloc(&device, 2 * bytes);
  if (status != hipSuccess) return status;
  status = hipMemcpy(device, x.data(), bytes, hipMemcpyHostToDevice);
  if (status == hipSuccess) status = hipMemcpy(device + count, y.data(), bytes, hipMemcpyHostToDevice);
  if (status == hipSuccess) {
    saxpy<<<(count + kThreads - 1) / kThreads, kThreads>>>(count, a, device, device + count);
    status = hipGetLastError();
  }
  if (status == hipSuccess) status = hipMemcpy(y.data(), device + count, bytes, hipMemcpyDeviceToHost);
  const hipError_t freed = hipFree(device);
  return status == hipSuccess ? freed : status;
}
