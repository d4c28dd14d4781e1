// A preloaded library that stands for AMD's kernel driver, under the real ROCr and HIP. Its GPUs accept every kernel
// and execute none.
//
// src/launch/mock.rs starts it. That writes the GPUs' topology into a folder, names the folder in ACCEL_MOCK_GPU, and
// reads the journal there once the program has ended.

#ifndef MOCK_GPU_MOCK_H_
#define MOCK_GPU_MOCK_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kfd.h"

// These three must equal those of src/launch/topology.rs.
#define FIRST_GPU_ID 1000u
#define GPU_MEMORY (32ull << 30)
#define MAX_GPUS 64u

// journal.c

// The folder in ACCEL_MOCK_GPU.
const char* mock_folder(void);
// Appends one record. It is on disk at once, so that it outlives a crash.
void journal(const char* format, ...) __attribute__((format(printf, 1, 2)));
void journal_file(const char* path);
void journal_libraries(void);

// memory.c

// Where the pages for events and doorbells are in the device file. Nothing reads them. ROCr 5.2 takes the low half of
// a doorbell's offset as its place in the page, so that half is 0.
#define EVENT_PAGE_OFFSET (1ull << 32)
#define DOORBELL_OFFSET (2ull << 32)

// A new descriptor that stands for /dev/kfd or a render node, or -1.
int open_device(void);
bool is_device(int descriptor);
uint64_t available_memory(uint32_t gpu_id);

// The answers to the driver's calls return 0, or an error's number.

int allocate_memory(struct kfd_alloc_memory_of_gpu* call);
int free_memory(const struct kfd_free_memory_of_gpu* call);

// events.c

// The time in nanoseconds, on the CPU and on every GPU.
uint64_t clock_now(void);
int create_event(struct kfd_create_event* call);
int destroy_event(uint32_t id);
int set_event(uint32_t id, bool is_signalled);
int wait_for_events(struct kfd_wait_events* call);

// queues.c

int create_queue(struct kfd_create_queue* call);
int destroy_queue(uint32_t id);

// kfd.c and drm.c

enum { DRM_IOCTL_TYPE = 'd' };

int answer_kfd(unsigned number, void* argument);
int answer_drm(unsigned number, void* argument);

#endif  // MOCK_GPU_MOCK_H_
