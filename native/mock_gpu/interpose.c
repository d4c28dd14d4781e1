// The functions that the mock takes over from the C library and from ROCr.

// Under either macro the C library's headers would define or rename the functions below.
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "aql.h"
#include "mock.h"

#define EXPORT __attribute__((visibility("default")))
#define NEXT(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

// What follows `start` in `path`, or null.
static const char* after(const char* start, const char* path) {
  return path && !strncmp(path, start, strlen(start)) ? path + strlen(start) : NULL;
}

static bool is_device_path(const char* path) {
  const char* rest = after("/dev/kfd", path);
  return (rest && !*rest) || after("/dev/dri/renderD", path);
}

// Leads a path in the driver's topology to the mock's. The result is `path`, or else `buffer`.
static const char* redirect(const char* path, char buffer[PATH_MAX]) {
  const char* rest = after("/sys/devices/virtual/kfd/kfd/topology", path);
  if (!rest) rest = after("/sys/class/kfd/kfd/topology", path);
  if (!rest) return path;
  snprintf(buffer, PATH_MAX, "%s/topology%s", mock_folder(), rest);
  return buffer;
}

static void note_read(const char* path) {
  if (!after("/proc/", path) && !after("/sys/", path) && !after("/dev/", path)) journal_file(path);
}

EXPORT int open(const char* path, int flags, ...) {
  if (is_device_path(path)) return open_device();
  mode_t mode = 0;
  if (flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE) {
    va_list rest;
    va_start(rest, flags);
    mode = va_arg(rest, mode_t);
    va_end(rest);
  }
  char buffer[PATH_MAX];
  int descriptor = NEXT(open)(redirect(path, buffer), flags, mode);
  if (descriptor >= 0 && !(flags & (O_WRONLY | O_DIRECTORY))) note_read(path);
  return descriptor;
}

EXPORT FILE* fopen(const char* path, const char* mode) {
  char buffer[PATH_MAX];
  FILE* file = NEXT(fopen)(redirect(path, buffer), mode);
  if (file && mode[0] == 'r') note_read(path);
  return file;
}

// The names that a caller gets under _FILE_OFFSET_BITS and _FORTIFY_SOURCE.
EXPORT int open64(const char* path, int flags, ...) __attribute__((alias("open")));
EXPORT FILE* fopen64(const char* path, const char* mode) __attribute__((alias("fopen")));
EXPORT int __open_2(const char* path, int flags) { return open(path, flags, 0); }
EXPORT int __open64_2(const char* path, int flags) { return open(path, flags, 0); }

EXPORT DIR* opendir(const char* path) {
  char buffer[PATH_MAX];
  return NEXT(opendir)(redirect(path, buffer));
}

EXPORT int access(const char* path, int mode) {
  char buffer[PATH_MAX];
  return is_device_path(path) ? 0 : NEXT(access)(redirect(path, buffer), mode);
}

// Before glibc 2.33, a call of `stat` became one of `__xstat`, and the headers define the first.
static int stat_path(const char* path, struct stat* about) {
  char buffer[PATH_MAX];
  return fstatat(AT_FDCWD, redirect(path, buffer), about, 0);
}
EXPORT int new_stat(const char* path, struct stat* about) __asm__("stat") __attribute__((alias("stat_path")));
EXPORT int new_stat64(const char* path, struct stat* about) __asm__("stat64") __attribute__((alias("stat_path")));

EXPORT int __xstat(int version, const char* path, struct stat* about) {
  (void)version;
  return stat_path(path, about);
}

EXPORT int ioctl(int descriptor, unsigned long request, ...) {
  va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  unsigned type = _IOC_TYPE(request), number = _IOC_NR(request);
  if ((type != KFD_IOCTL_TYPE && type != DRM_IOCTL_TYPE) || !is_device(descriptor)) {
    return NEXT(ioctl)(descriptor, request, argument);
  }
  journal_libraries();
  int error = type == KFD_IOCTL_TYPE ? answer_kfd(number, argument) : answer_drm(number, argument);
  if (error) errno = error;
  return error ? -1 : 0;
}

typedef int (*GetInfo)(uint64_t symbol, int attribute, void* value);

// ROCr's own function. It is looked up once, since HIP 5 asks for every symbol's name for each kernel that it loads.
static GetInfo real_get_info(void) {
  static GetInfo _Atomic found;
  if (!found) {
    // RTLD_NEXT would miss a ROCr that a plugin has loaded. The handle stays open, so the address stays valid.
    void* rocr = dlopen("libhsa-runtime64.so.1", RTLD_LAZY | RTLD_NOLOAD);
    found = (GetInfo)dlsym(rocr ? rocr : RTLD_NEXT, "hsa_executable_symbol_get_info");
  }
  return found;
}

// A packet has only a kernel's address. Whoever dispatches it first asks ROCr for that, which shows the kernel's name.
EXPORT int hsa_executable_symbol_get_info(uint64_t symbol, int attribute, void* value) {
  GetInfo get_info = real_get_info();
  int status = get_info(symbol, attribute, value);
  uint32_t length;
  if (!status && attribute == SYMBOL_INFO_KERNEL_OBJECT && !get_info(symbol, SYMBOL_INFO_NAME_LENGTH, &length)) {
    char* name = calloc(length + 1, 1);
    if (name && !get_info(symbol, SYMBOL_INFO_NAME, name)) {
      journal("kernel\t%d:%" PRIx64 "\t%s", getpid(), *(uint64_t*)value, name);
    }
    free(name);
  }
  return status;
}
