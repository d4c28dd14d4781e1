// One real call into a ROCm library. The libraries are opened by name, and their functions are declared here, so that
// no header package is needed. In those declarations an enum is an `int`, and a handle is a `void*`.

#ifndef SMOKE_SMOKE_H_
#define SMOKE_SMOKE_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A function of HIP or of the library under test.
#define FUNCTION(name) ((__typeof__(&name))find_function(#name))
// Calls such a function, and ends the program unless it returns 0.
#define CALL(name, ...) require_success(#name, FUNCTION(name)(__VA_ARGS__))
#define COUNT(array) (sizeof(array) / sizeof *(array))

// The GPU that the call is for, such as `gfx942`.
extern const char* gpu;
// Whether that GPU executes kernels, so that results can be compared.
extern bool computes;

void* find_function(const char* name);
void require_success(const char* name, int status);
void fail(const char* format, ...) __attribute__((noreturn, format(printf, 1, 2)));

void* allocate(size_t size);
void* upload(const void* data, size_t size);
// Waits for the GPU, and copies from it.
void download(void* data, const void* device, size_t size);
// Waits for the GPU, and fails unless it has these values.
void expect(const float* device, const float* wanted, size_t count);

// The calls, by the names that src/sdk/rocm.toml gives them.
#define CALLS(X)        \
  X(launch)             \
  X(hiprtc)             \
  X(rocblas)            \
  X(hipblas)            \
  X(hipblaslt)          \
  X(rocsolver)          \
  X(hipsolver)          \
  X(rocsparse)          \
  X(hipsparse)          \
  X(rocrand)            \
  X(hiprand)            \
  X(rocfft)             \
  X(hipfft)             \
  X(miopen_convolution) \
  X(miopen_dropout)     \
  X(miopen_reduction)   \
  X(rccl)

#define X(name) void call_##name(void);
CALLS(X)
#undef X

#endif  // SMOKE_SMOKE_H_
