// The calls on /dev/kfd.

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "mock.h"

// From 1.12 on, ROCr would ask for buffer sharing, the debugger's interface and the ages of events.
#define MINOR_VERSION 11

static const char* name_of(unsigned number) {
  switch (number) {
#define X(name, number) \
  case number:          \
    return "AMDKFD_IOC_" #name;
    KFD_CALLS(X)
#undef X
    default:
      return "KFD ioctl";
  }
}

static bool has_gpu(uint32_t index) {
  char path[4096];
  snprintf(path, sizeof path, "%s/topology/nodes/%u", mock_folder(), index + 1);
  return !access(path, F_OK);
}

// Where each GPU sees its memory, its local data share and its scratch space. Asked for no GPUs, it counts them.
static void get_apertures(struct kfd_get_process_apertures_new* call) {
  struct kfd_apertures* apertures = (struct kfd_apertures*)(uintptr_t)call->kfd_process_device_apertures_ptr;
  uint32_t count = 0;
  for (; has_gpu(count) && (count < call->num_of_nodes || !call->num_of_nodes); count++) {
    if (!call->num_of_nodes) continue;
    apertures[count] = (struct kfd_apertures){
        .gpu_id = FIRST_GPU_ID + count,
        .gpuvm_base = 1ull << 24,
        .gpuvm_limit = (1ull << 47) - 1,
        .lds_base = 1ull << 48,
        .lds_limit = (1ull << 48) + UINT32_MAX,
        .scratch_base = 2ull << 48,
        .scratch_limit = (2ull << 48) + UINT32_MAX,
    };
  }
  call->num_of_nodes = count;
}

int answer_kfd(unsigned number, void* argument) {
  union {
    struct kfd_get_version version;
    struct kfd_get_clock_counters clocks;
    struct kfd_get_tile_config tiles;
    struct kfd_set_xnack_mode xnack;
    struct kfd_get_available_memory memory;
    struct kfd_map_memory_to_gpu map;
    struct kfd_set_event event;
    struct kfd_destroy_queue queue;
  }* call = argument;

  switch (number) {
    case KFD_GET_VERSION:
      call->version.major_version = 1;
      call->version.minor_version = MINOR_VERSION;
      return 0;
    case KFD_GET_CLOCK_COUNTERS:
      call->clocks.gpu_clock_counter = call->clocks.cpu_clock_counter = call->clocks.system_clock_counter = clock_now();
      call->clocks.system_clock_freq = 1000000000;
      return 0;
    case KFD_GET_PROCESS_APERTURES_NEW:
      get_apertures(argument);
      return 0;
    case KFD_GET_TILE_CONFIG:
      call->tiles.num_tile_configs = call->tiles.num_macro_tile_configs = 0;
      return 0;
    case KFD_SET_XNACK_MODE:
      // A negative value only asks.
      call->xnack.xnack_enabled = call->xnack.xnack_enabled > 0;
      return 0;

    case KFD_AVAILABLE_MEMORY:
      call->memory.available = available_memory(call->memory.gpu_id);
      return 0;
    case KFD_ALLOC_MEMORY_OF_GPU:
      return allocate_memory(argument);
    case KFD_FREE_MEMORY_OF_GPU:
      return free_memory(argument);
    case KFD_MAP_MEMORY_TO_GPU:
    case KFD_UNMAP_MEMORY_FROM_GPU:
      call->map.n_success = call->map.n_devices;
      return 0;

    case KFD_CREATE_EVENT:
      return create_event(argument);
    case KFD_DESTROY_EVENT:
      return destroy_event(call->event.event_id);
    case KFD_SET_EVENT:
    case KFD_RESET_EVENT:
      return set_event(call->event.event_id, number == KFD_SET_EVENT);
    case KFD_WAIT_EVENTS:
      return wait_for_events(argument);

    case KFD_CREATE_QUEUE:
      return create_queue(argument);
    case KFD_DESTROY_QUEUE:
      return destroy_queue(call->queue.queue_id);

    // These decide only how kernels execute.
    case KFD_ACQUIRE_VM:
    case KFD_SET_MEMORY_POLICY:
    case KFD_SET_SCRATCH_BACKING_VA:
    case KFD_SET_TRAP_HANDLER:
    case KFD_UPDATE_QUEUE:
    case KFD_SET_CU_MASK:
    case KFD_ALLOC_QUEUE_GWS:
      return 0;

    // ROCr 5.2 offers itself to a debugger, and carries on when Linux's own driver refuses that too.
    case KFD_EARLY_DBG_TRAP:
      return EINVAL;

    default:
      journal("unknown\t%s (0x%02x)", name_of(number), number);
      return ENOTTY;
  }
}
