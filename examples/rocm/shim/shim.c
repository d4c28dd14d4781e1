// The functions that the manifest renames `dlopen` and `fopen64` to.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

// Not a tail call, so that the loader searches this library's DT_RPATH.
void* zmlxrocm_dlopen(const char* name, int flags) {
  void* volatile handle = dlopen(name, flags);
  return handle;
}

FILE* zmlxrocm_fopen64(const char* path, const char* mode) {
  Dl_info self;
  char bundled[PATH_MAX];
  if (strcmp(path, "/opt/amdgpu/share/libdrm/amdgpu.ids") != 0 || !dladdr(zmlxrocm_fopen64, &self)) {
    return fopen64(path, mode);
  }
  int folder = (int)(strrchr(self.dli_fname, '/') - self.dli_fname);
  snprintf(bundled, sizeof bundled, "%.*s/../share/libdrm/amdgpu.ids", folder, self.dli_fname);
  return fopen64(bundled, mode);
}
