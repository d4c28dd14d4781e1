// The calls on a render node, after Linux's include/uapi/drm/drm.h and amdgpu_drm.h. ROCr makes them through libdrm, to
// learn a GPU's name and clock.

#include <errno.h>
#include <string.h>

#include "mock.h"

enum { DRM_VERSION = 0x00, DRM_GET_CLIENT = 0x05, DRM_AMDGPU_INFO = 0x45 };
enum { INFO_ACCEL_WORKING = 0x00, INFO_DEV_INFO = 0x16 };

struct version {
  int major, minor, patch;
  // The driver's name, date and description.
  struct {
    size_t length;
    char* text;
  } strings[3];
};

struct info {
  void* return_pointer;
  uint32_t return_size;
  uint32_t query;
};

// The start of `drm_amdgpu_info_device`.
struct device {
  uint32_t device_id, chip_rev, external_rev, pci_rev, family;
  uint32_t num_shader_engines, num_shader_arrays_per_engine;
  uint32_t gpu_counter_freq;
};

static void get_version(struct version* call) {
  static const char driver[] = "amdgpu";
  call->major = 3;
  call->minor = 57;
  call->patch = 0;
  for (int i = 0; i < 3; i++) {
    if (call->strings[i].text) strncpy(call->strings[i].text, driver, call->strings[i].length);
    call->strings[i].length = strlen(driver);
  }
}

// Every other query is answered with zeros.
static void get_info(const struct info* call) {
  // The family is Vega's, the first of which libdrm reads few registers. The clock is in kHz.
  static const struct device device = {
      .family = 141, .num_shader_engines = 1, .num_shader_arrays_per_engine = 1, .gpu_counter_freq = 100000};
  memset(call->return_pointer, 0, call->return_size);
  if (call->query == INFO_ACCEL_WORKING) *(uint32_t*)call->return_pointer = 1;
  if (call->query == INFO_DEV_INFO && call->return_size >= sizeof device)
    *(struct device*)call->return_pointer = device;
}

int answer_drm(unsigned number, void* argument) {
  switch (number) {
    case DRM_VERSION:
      get_version(argument);
      return 0;
    case DRM_GET_CLIENT:
      return 0;
    case DRM_AMDGPU_INFO:
      get_info(argument);
      return 0;
    default:
      journal("unknown\tDRM ioctl (0x%02x)", number);
      return ENOTTY;
  }
}
