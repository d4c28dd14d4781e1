// calls HIP                                  prints the name of each GPU
// calls HIP LIBRARY CALL GPU compare|ignore  makes one call on the first GPU of that name
//
// It exits with 0 for success and 77 if the call could not be tried. src/launch/smoke runs it.

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "smoke.h"

enum { SKIPPED = 77 };
enum { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2 };
// How far a result may be from the exact one. Some GPUs multiply matrices at a lower precision.
#define TOLERANCE 1e-3f

int hipGetDeviceCount(int* count);
int hipGetDeviceProperties(void* properties, int device);
int hipSetDevice(int device);
int hipMalloc(void** device, size_t size);
int hipMemcpy(void* to, const void* from, size_t size, int kind);
int hipDeviceSynchronize(void);

const char* gpu;
bool computes;
static void *hip, *library;

void fail(const char* format, ...) {
  va_list values;
  va_start(values, format);
  vfprintf(stderr, format, values);
  va_end(values);
  fputc('\n', stderr);
  exit(1);
}

void* find_function(const char* name) {
  void* function = library ? dlsym(library, name) : NULL;
  if (!function) function = dlsym(hip, name);
  if (!function) {
    fprintf(stderr, "this version has no %s\n", name);
    _exit(SKIPPED);
  }
  return function;
}

void require_success(const char* name, int status) {
  if (status) fail("%s returned %d", name, status);
}

void* allocate(size_t size) {
  void* device;
  CALL(hipMalloc, &device, size ? size : 1);
  return device;
}

void* upload(const void* data, size_t size) {
  void* device = allocate(size);
  CALL(hipMemcpy, device, data, size, HOST_TO_DEVICE);
  return device;
}

void download(void* data, const void* device, size_t size) {
  require_success("hipDeviceSynchronize", FUNCTION(hipDeviceSynchronize)());
  CALL(hipMemcpy, data, device, size, DEVICE_TO_HOST);
}

void expect(const float* device, const float* wanted, size_t count) {
  float found[count];
  download(found, device, sizeof found);
  for (size_t i = 0; computes && i < count; i++) {
    float error = found[i] - wanted[i];
    if (!(-TOLERANCE < error && error < TOLERANCE)) fail("result %zu is %g, not %g", i, found[i], wanted[i]);
  }
}

static void* load(const char* name) {
  void* handle = dlopen(name, RTLD_NOW);
  if (!handle) fail("%s", dlerror());
  return handle;
}

// The structure of a device's properties changes with HIP's version. In each, the only field that starts with `gfx`
// holds the GPU's name, and then its features after a colon.
static const char* name_of(int device) {
  static char properties[8192] __attribute__((aligned(16)));
  memset(properties, 0, sizeof properties);
  CALL(hipGetDeviceProperties, properties, device);
  char* name = memmem(properties, sizeof properties, "gfx", 3);
  return name ? strtok(name, ":") : "unknown";
}

int main(int count, char** words) {
  if (count != 2 && count != 6) fail("usage: %s HIP [LIBRARY CALL GPU compare|ignore]", words[0]);
  hip = load(words[1]);
  int devices, device = 0;
  CALL(hipGetDeviceCount, &devices);
  if (count == 2) {
    for (; device < devices; device++) puts(name_of(device));
    return 0;
  }

  gpu = words[4];
  computes = !strcmp(words[5], "compare");
  while (device < devices && strcmp(name_of(device), gpu)) device++;
  if (device == devices) fail("HIP found no %s", gpu);
  CALL(hipSetDevice, device);
  library = load(words[2]);
#define X(name) \
  if (!strcmp(words[3], #name)) return call_##name(), 0;
  CALLS(X)
#undef X
  fail("there is no call named %s", words[3]);
}
