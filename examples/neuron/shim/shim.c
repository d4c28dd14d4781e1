// The function that the manifest renames libnrt's `dlopen` to.

#include <dlfcn.h>

// Not a tail call, so that the loader searches this library's DT_RPATH.
void* zmlxneuron_dlopen(const char* name, int flags) {
  void* volatile handle = dlopen(name, flags);
  return handle;
}
