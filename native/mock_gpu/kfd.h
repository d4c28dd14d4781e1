// The part of the KFD driver's interface that the mock answers, after Linux's include/uapi/linux/kfd_ioctl.h.
// Many toolchains have no such header, or an old one. tests/device/test_abi.py holds this file to the kernel's.

#ifndef MOCK_GPU_KFD_H_
#define MOCK_GPU_KFD_H_

#include <stdint.h>

// Each call's name without `AMDKFD_IOC_`, and its number. The last ones are only in AMD's own build of the driver.
#define KFD_CALLS(X)                    \
  X(GET_VERSION, 0x01)                  \
  X(CREATE_QUEUE, 0x02)                 \
  X(DESTROY_QUEUE, 0x03)                \
  X(SET_MEMORY_POLICY, 0x04)            \
  X(GET_CLOCK_COUNTERS, 0x05)           \
  X(GET_PROCESS_APERTURES, 0x06)        \
  X(UPDATE_QUEUE, 0x07)                 \
  X(CREATE_EVENT, 0x08)                 \
  X(DESTROY_EVENT, 0x09)                \
  X(SET_EVENT, 0x0a)                    \
  X(RESET_EVENT, 0x0b)                  \
  X(WAIT_EVENTS, 0x0c)                  \
  X(DBG_REGISTER_DEPRECATED, 0x0d)      \
  X(DBG_UNREGISTER_DEPRECATED, 0x0e)    \
  X(DBG_ADDRESS_WATCH_DEPRECATED, 0x0f) \
  X(DBG_WAVE_CONTROL_DEPRECATED, 0x10)  \
  X(SET_SCRATCH_BACKING_VA, 0x11)       \
  X(GET_TILE_CONFIG, 0x12)              \
  X(SET_TRAP_HANDLER, 0x13)             \
  X(GET_PROCESS_APERTURES_NEW, 0x14)    \
  X(ACQUIRE_VM, 0x15)                   \
  X(ALLOC_MEMORY_OF_GPU, 0x16)          \
  X(FREE_MEMORY_OF_GPU, 0x17)           \
  X(MAP_MEMORY_TO_GPU, 0x18)            \
  X(UNMAP_MEMORY_FROM_GPU, 0x19)        \
  X(SET_CU_MASK, 0x1a)                  \
  X(GET_QUEUE_WAVE_STATE, 0x1b)         \
  X(GET_DMABUF_INFO, 0x1c)              \
  X(IMPORT_DMABUF, 0x1d)                \
  X(ALLOC_QUEUE_GWS, 0x1e)              \
  X(SMI_EVENTS, 0x1f)                   \
  X(SVM, 0x20)                          \
  X(SET_XNACK_MODE, 0x21)               \
  X(CRIU_OP, 0x22)                      \
  X(AVAILABLE_MEMORY, 0x23)             \
  X(EXPORT_DMABUF, 0x24)                \
  X(RUNTIME_ENABLE, 0x25)               \
  X(DBG_TRAP, 0x26)                     \
  X(CREATE_PROCESS, 0x27)               \
  X(IPC_IMPORT_HANDLE, 0x80)            \
  X(IPC_EXPORT_HANDLE, 0x81)            \
  X(EARLY_DBG_TRAP, 0x82)               \
  X(CROSS_MEMORY_COPY, 0x83)            \
  X(RLC_SPM, 0x84)                      \
  X(PC_SAMPLE, 0x85)                    \
  X(PROFILER, 0x86)                     \
  X(AIS_OP, 0x87)

enum kfd_call {
#define X(name, number) KFD_##name = number,
  KFD_CALLS(X)
#undef X
};

enum {
  KFD_IOCTL_TYPE = 'K',
  KFD_QUEUE_TYPE_COMPUTE_AQL = 2,
  KFD_ALLOC_MEM_FLAGS_VRAM = 1,
  KFD_WAIT_RESULT_COMPLETE = 0,
  KFD_WAIT_RESULT_TIMEOUT = 1,
  KFD_EVENT_LIMIT = 4096,
};

// The arguments of the calls. The driver lets a structure grow, so each has only the fields up to the last one used.

struct kfd_get_version {
  uint32_t major_version;
  uint32_t minor_version;
};

struct kfd_create_queue {
  uint64_t ring_base_address;
  uint64_t write_pointer_address;
  uint64_t read_pointer_address;
  uint64_t doorbell_offset;
  uint32_t ring_size;
  uint32_t gpu_id;
  uint32_t queue_type;
  uint32_t queue_percentage;
  uint32_t queue_priority;
  uint32_t queue_id;
};

struct kfd_destroy_queue {
  uint32_t queue_id;
};

struct kfd_get_clock_counters {
  uint64_t gpu_clock_counter;
  uint64_t cpu_clock_counter;
  uint64_t system_clock_counter;
  uint64_t system_clock_freq;
};

struct kfd_create_event {
  uint64_t event_page_offset;
  uint32_t event_trigger_data;
  uint32_t event_type;
  uint32_t auto_reset;
  uint32_t node_id;
  uint32_t event_id;
  uint32_t event_slot_index;
};

// Also the argument of the calls that reset and destroy an event.
struct kfd_set_event {
  uint32_t event_id;
};

struct kfd_awaited_event {
  uint64_t memory_exception_data[4];
  uint64_t kfd_event_data_ext;
  uint32_t event_id;
  uint32_t pad;
};

struct kfd_wait_events {
  uint64_t events_ptr;
  uint32_t num_events;
  uint32_t wait_for_all;
  uint32_t timeout;
  uint32_t wait_result;
};

struct kfd_get_tile_config {
  uint64_t tile_config_ptr;
  uint64_t macro_tile_config_ptr;
  uint32_t num_tile_configs;
  uint32_t num_macro_tile_configs;
};

struct kfd_apertures {
  uint64_t lds_base;
  uint64_t lds_limit;
  uint64_t scratch_base;
  uint64_t scratch_limit;
  uint64_t gpuvm_base;
  uint64_t gpuvm_limit;
  uint32_t gpu_id;
  uint32_t pad;
};

struct kfd_get_process_apertures_new {
  uint64_t kfd_process_device_apertures_ptr;
  uint32_t num_of_nodes;
};

struct kfd_alloc_memory_of_gpu {
  uint64_t va_addr;
  uint64_t size;
  uint64_t handle;
  uint64_t mmap_offset;
  uint32_t gpu_id;
  uint32_t flags;
};

struct kfd_free_memory_of_gpu {
  uint64_t handle;
};

// Also the argument of the call that unmaps.
struct kfd_map_memory_to_gpu {
  uint64_t handle;
  uint64_t device_ids_array_ptr;
  uint32_t n_devices;
  uint32_t n_success;
};

struct kfd_set_xnack_mode {
  int32_t xnack_enabled;
};

struct kfd_get_available_memory {
  uint64_t available;
  uint32_t gpu_id;
};

#endif  // MOCK_GPU_KFD_H_
