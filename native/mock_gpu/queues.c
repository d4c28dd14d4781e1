// The GPUs' packet processor: a thread that completes each packet of each queue in order, and executes nothing.

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "aql.h"
#include "mock.h"

#define MAX_QUEUES 1024
// A doorbell is a plain write, so the thread polls: this often just after a packet, and ever more rarely when idle.
#define SHORTEST_SLEEP_MICROSECONDS 20
#define LONGEST_SLEEP_MICROSECONDS 2000
// What each packet seems to take. Libraries divide by a kernel's time.
#define PACKET_NANOSECONDS 1000

struct queue {
  // Null if this place is free.
  struct read_pointer* read;
  uint32_t gpu;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct queue queues[MAX_QUEUES];
static bool has_thread;

static int64_t value_of(const struct signal* signal) { return __atomic_load_n(&signal->value, __ATOMIC_ACQUIRE); }

static bool is_barrier_open(const struct packet* packet, bool needs_all) {
  int pending = 0, done = 0;
  for (int i = 0; i < BARRIER_SIGNALS; i++) {
    const struct signal* signal = packet->barrier.dep_signal[i];
    if (signal) *(value_of(signal) ? &pending : &done) += 1;
  }
  return !pending || (done && !needs_all);
}

static bool is_value_reached(const struct packet* packet) {
  if (!packet->barrier_value.signal) return true;
  int64_t value = value_of(packet->barrier_value.signal) & packet->barrier_value.mask;
  int64_t wanted = packet->barrier_value.value;
  switch (packet->barrier_value.cond) {
    case CONDITION_EQ:
      return value == wanted;
    case CONDITION_NE:
      return value != wanted;
    case CONDITION_LT:
      return value < wanted;
    default:
      return value >= wanted;
  }
}

static bool is_ready(const struct packet* packet, int type) {
  switch (type) {
    case PACKET_INVALID:
      return false;
    case PACKET_BARRIER_AND:
    case PACKET_BARRIER_OR:
      return is_barrier_open(packet, type == PACKET_BARRIER_AND);
    case PACKET_VENDOR_SPECIFIC:
      return packet->format != FORMAT_BARRIER_VALUE || is_value_reached(packet);
    default:
      return true;
  }
}

static void complete(struct signal* signal) {
  // A signal may be destroyed as soon as its value falls.
  uint32_t event = signal->event_mailbox_ptr ? signal->event_id : 0;
  signal->end_ts = clock_now();
  signal->start_ts = signal->end_ts - PACKET_NANOSECONDS;
  __atomic_fetch_sub(&signal->value, 1, __ATOMIC_ACQ_REL);
  if (event) set_event(event, true);
}

// Completes a queue's next packet, if it is written and waits for nothing.
static bool advance(const struct queue* queue) {
  struct read_pointer* read = queue->read;
  const struct queue_head* head = (const void*)((const char*)read - read->read_dispatch_id_field_base_byte_offset);
  struct packet* packet = &head->base_address[read->read_dispatch_id % head->size];
  int type = __atomic_load_n(&packet->header, __ATOMIC_ACQUIRE) & 0xff;
  if (!is_ready(packet, type)) return false;
  if (type == PACKET_KERNEL_DISPATCH) {
    journal("dispatch\t%d:%" PRIx64 "\t%" PRIu32, getpid(), packet->dispatch.kernel_object, queue->gpu);
  }
  struct signal* signal = packet->completion_signal;
  __atomic_store_n(&packet->header, PACKET_INVALID, __ATOMIC_RELEASE);
  __atomic_fetch_add(&read->read_dispatch_id, 1, __ATOMIC_ACQ_REL);
  if (signal) complete(signal);
  return true;
}

static bool advance_all(void) {
  bool has_advanced = false;
  pthread_mutex_lock(&lock);
  for (const struct queue* queue = queues; queue < queues + MAX_QUEUES; queue++) {
    while (queue->read && advance(queue)) has_advanced = true;
  }
  pthread_mutex_unlock(&lock);
  return has_advanced;
}

static void* process_packets(void* unused) {
  // The program's signals are for its own threads.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, NULL);
  for (useconds_t pause = SHORTEST_SLEEP_MICROSECONDS;; usleep(pause)) {
    if (advance_all()) {
      pause = SHORTEST_SLEEP_MICROSECONDS;
    } else if (pause < LONGEST_SLEEP_MICROSECONDS) {
      pause += pause / 4;
    }
  }
  return unused;
}

// A program may end right after a launch, which must still be counted.
__attribute__((destructor)) static void drain(void) {
  if (has_thread) advance_all();
}

// A forked child has neither the thread nor the queues' memory.
static void forget_thread(void) { has_thread = false; }

int create_queue(struct kfd_create_queue* call) {
  if (call->queue_type != KFD_QUEUE_TYPE_COMPUTE_AQL) {
    journal("unknown\tAMDKFD_IOC_CREATE_QUEUE for a queue of type %" PRIu32, call->queue_type);
    return EINVAL;
  }
  pthread_mutex_lock(&lock);
  pthread_t thread;
  if (!has_thread && !pthread_create(&thread, NULL, process_packets, NULL)) {
    has_thread = true;
    pthread_atfork(NULL, NULL, forget_thread);
  }
  uint32_t id = 0;
  while (id < MAX_QUEUES && queues[id].read) id++;
  bool is_created = has_thread && id < MAX_QUEUES;
  if (is_created) {
    queues[id] = (struct queue){(void*)(uintptr_t)call->read_pointer_address, call->gpu_id - FIRST_GPU_ID};
    call->queue_id = id;
    call->doorbell_offset = DOORBELL_OFFSET;
  }
  pthread_mutex_unlock(&lock);
  return is_created ? 0 : ENOMEM;
}

int destroy_queue(uint32_t id) {
  if (id >= MAX_QUEUES) return EINVAL;
  advance_all();
  pthread_mutex_lock(&lock);
  queues[id].read = NULL;
  pthread_mutex_unlock(&lock);
  return 0;
}
