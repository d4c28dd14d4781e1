// HIP's own kernels, its run-time compiler, and RCCL.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "smoke.h"

int hipMemsetD32(void* device, int value, size_t count);

// HIP fills memory with a kernel, which it builds through comgr when it starts.
void call_launch(void) {
  const float wanted[] = {7, 7, 7, 7};
  int bits;
  memcpy(&bits, wanted, sizeof bits);
  float* x = allocate(sizeof wanted);
  CALL(hipMemsetD32, x, bits, COUNT(wanted));
  expect(x, wanted, COUNT(wanted));
}

int hiprtcCreateProgram(void** program, const char* source, const char* name, int header_count, const char** headers,
                        const char** header_names);
int hiprtcCompileProgram(void* program, int option_count, const char** options);
int hiprtcGetProgramLogSize(void* program, size_t* size);
int hiprtcGetProgramLog(void* program, char* log);
int hiprtcGetCodeSize(void* program, size_t* size);
int hiprtcGetCode(void* program, char* code);
int hipModuleLoadData(void** module, const void* code);
int hipModuleGetFunction(void** function, void* module, const char* name);
int hipModuleLaunchKernel(void* function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, unsigned threads_x,
                          unsigned threads_y, unsigned threads_z, unsigned shared_size, void* stream, void** arguments,
                          void** extra);

void call_hiprtc(void) {
  // `sqrtf` comes from the device libraries.
  const char* source = "extern \"C\" __global__ void root(float* x) { x[threadIdx.x] = sqrtf(x[threadIdx.x]); }";
  char option[64];
  snprintf(option, sizeof option, "--gpu-architecture=%s", gpu);
  void *program, *module, *kernel;
  size_t size;
  CALL(hiprtcCreateProgram, &program, source, "root.hip", 0, NULL, NULL);
  int status = FUNCTION(hiprtcCompileProgram)(program, 1, (const char*[]){option});
  if (status) {
    CALL(hiprtcGetProgramLogSize, program, &size);
    char* log = calloc(size + 1, 1);
    CALL(hiprtcGetProgramLog, program, log);
    fail("%s\nhiprtcCompileProgram returned %d", log, status);
  }
  CALL(hiprtcGetCodeSize, program, &size);
  char* code = malloc(size);
  CALL(hiprtcGetCode, program, code);
  CALL(hipModuleLoadData, &module, code);
  CALL(hipModuleGetFunction, &kernel, module, "root");

  const float given[] = {1, 4, 9, 16}, wanted[] = {1, 2, 3, 4};
  float* x = upload(given, sizeof given);
  CALL(hipModuleLaunchKernel, kernel, 1, 1, 1, COUNT(given), 1, 1, 0, NULL, (void*[]){&x}, NULL);
  expect(x, wanted, COUNT(wanted));
}

enum { NCCL_FLOAT = 7, NCCL_SCALAR_ON_HOST = 1 };

int hipGetDevice(int* device);
int ncclCommInitAll(void** communicators, int count, const int* devices);
int ncclRedOpCreatePreMulSum(int* operation, const void* factor, int type, int residence, void* communicator);
int ncclAllReduce(const void* from, void* to, size_t count, int type, int operation, void* communicator, void* stream);
int ncclCommDestroy(void* communicator);

// With one rank a plain sum would be a copy. A factor makes it a kernel.
void call_rccl(void) {
  const float given[] = {1, 2, 3, 4}, factor = 2, wanted[] = {2, 4, 6, 8};
  float *x = upload(given, sizeof given), *y = allocate(sizeof wanted);
  void* communicator;
  int device, operation;
  CALL(hipGetDevice, &device);
  CALL(ncclCommInitAll, &communicator, 1, &device);
  CALL(ncclRedOpCreatePreMulSum, &operation, &factor, NCCL_FLOAT, NCCL_SCALAR_ON_HOST, communicator);
  CALL(ncclAllReduce, x, y, COUNT(given), NCCL_FLOAT, operation, communicator, NULL);
  expect(y, wanted, COUNT(wanted));
  CALL(ncclCommDestroy, communicator);
}
