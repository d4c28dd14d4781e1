// The GPUs' memory. Every device file is one sparse memfd, so the real `mmap` serves whatever ROCr maps.

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "mock.h"

// No offset is used twice.
#define FILE_SIZE (1ull << 62)
#define LARGEST_PAGE (64u << 10)

struct allocation {
  uint64_t offset, size;
  // The counter that it adds to, if it is in a GPU's own memory.
  uint64_t* used;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int file = -1;
static struct stat identity;
static uint64_t next_offset = DOORBELL_OFFSET + EVENT_PAGE_OFFSET;
static uint64_t used[MAX_GPUS];

bool is_device(int descriptor) {
  struct stat about;
  return identity.st_ino && !fstat(descriptor, &about) && about.st_ino == identity.st_ino &&
         about.st_dev == identity.st_dev;
}

int open_device(void) {
  pthread_mutex_lock(&lock);
  if (!is_device(file)) {
    journal("open");
    // The C library has `memfd_create` only from glibc 2.27. Its flag 1 is MFD_CLOEXEC.
    file = syscall(SYS_memfd_create, "mock_gpu", 1);
    if (file >= 0 && (ftruncate(file, FILE_SIZE) || fstat(file, &identity))) {
      close(file);
      file = -1;
    }
  }
  int descriptor = file < 0 ? -1 : fcntl(file, F_DUPFD_CLOEXEC, 0);
  pthread_mutex_unlock(&lock);
  return descriptor;
}

static uint64_t* used_of(uint32_t gpu_id) { return &used[(gpu_id - FIRST_GPU_ID) % MAX_GPUS]; }

uint64_t available_memory(uint32_t gpu_id) {
  pthread_mutex_lock(&lock);
  uint64_t available = GPU_MEMORY - *used_of(gpu_id);
  pthread_mutex_unlock(&lock);
  return available;
}

int allocate_memory(struct kfd_alloc_memory_of_gpu* call) {
  uint64_t* counter = call->flags & KFD_ALLOC_MEM_FLAGS_VRAM ? used_of(call->gpu_id) : NULL;
  pthread_mutex_lock(&lock);
  bool fits = !counter || call->size <= GPU_MEMORY - *counter;
  struct allocation* allocation = fits ? malloc(sizeof *allocation) : NULL;
  if (allocation) {
    *allocation = (struct allocation){.offset = next_offset, .size = call->size, .used = counter};
    next_offset += (call->size / LARGEST_PAGE + 1) * LARGEST_PAGE;
    if (counter) *counter += call->size;
    call->handle = (uintptr_t)allocation;
    call->mmap_offset = allocation->offset;
  }
  pthread_mutex_unlock(&lock);
  return allocation ? 0 : ENOMEM;
}

int free_memory(const struct kfd_free_memory_of_gpu* call) {
  struct allocation* allocation = (struct allocation*)(uintptr_t)call->handle;
  if (!allocation) return EINVAL;
  pthread_mutex_lock(&lock);
  if (allocation->used) *allocation->used -= allocation->size;
  fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, allocation->offset, allocation->size);
  pthread_mutex_unlock(&lock);
  free(allocation);
  return 0;
}
