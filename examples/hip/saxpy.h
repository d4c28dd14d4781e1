#ifndef SAXPY_H_
#define SAXPY_H_

#include <hip/hip_runtime_api.h>

#include <vector>

// Sets y to a * x + y, on the current GPU. The two have one length.
hipError_t Saxpy(float a, const std::vector<float>& x, std::vector<float>& y);

#endif  // SAXPY_H_
