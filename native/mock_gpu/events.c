// The driver's events, on which ROCr sleeps until a GPU or another thread has done something.

#include <errno.h>
#include <pthread.h>
#include <time.h>

#include "mock.h"

#define SECOND 1000000000ull
#define WAIT_FOREVER UINT32_MAX

struct event {
  bool exists, is_signalled, resets_itself;
  // The value of `signal_count` when it was last signalled. One signal wakes all who were waiting by then.
  uint64_t signalled_at;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct event events[KFD_EVENT_LIMIT];
static uint64_t signal_count;

uint64_t clock_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * SECOND + now.tv_nsec;
}

static struct event* find(uint32_t id) { return id < KFD_EVENT_LIMIT && events[id].exists ? &events[id] : NULL; }

int create_event(struct kfd_create_event* call) {
  pthread_mutex_lock(&lock);
  // To ROCr, the id 0 means no event.
  uint32_t id = 1;
  while (find(id)) id++;
  if (id < KFD_EVENT_LIMIT) {
    events[id] = (struct event){.exists = true, .resets_itself = call->auto_reset};
    call->event_id = call->event_slot_index = call->event_trigger_data = id;
    call->event_page_offset = EVENT_PAGE_OFFSET;
  }
  pthread_mutex_unlock(&lock);
  return id < KFD_EVENT_LIMIT ? 0 : ENOSPC;
}

int destroy_event(uint32_t id) {
  pthread_mutex_lock(&lock);
  struct event* event = find(id);
  if (event) event->exists = false;
  pthread_cond_broadcast(&changed);
  pthread_mutex_unlock(&lock);
  return event ? 0 : EINVAL;
}

int set_event(uint32_t id, bool is_signalled) {
  pthread_mutex_lock(&lock);
  struct event* event = find(id);
  if (event) event->is_signalled = is_signalled;
  if (event && is_signalled) event->signalled_at = ++signal_count;
  pthread_cond_broadcast(&changed);
  pthread_mutex_unlock(&lock);
  return event ? 0 : EINVAL;
}

// Whether a wait that began at that `signal_count` is over: 0 if so, ETIMEDOUT if not, and EIO if an event is gone.
static int look_at(const struct kfd_wait_events* call, uint64_t began) {
  const struct kfd_awaited_event* awaited = (const struct kfd_awaited_event*)(uintptr_t)call->events_ptr;
  uint32_t ready = 0;
  for (uint32_t i = 0; i < call->num_events; i++) {
    const struct event* event = find(awaited[i].event_id);
    if (!event) return EIO;
    ready += event->is_signalled || event->signalled_at > began;
  }
  if (ready < (call->wait_for_all ? call->num_events : 1)) return ETIMEDOUT;
  for (uint32_t i = 0; i < call->num_events; i++) {
    struct event* event = find(awaited[i].event_id);
    if (event->resets_itself) event->is_signalled = false;
  }
  return 0;
}

int wait_for_events(struct kfd_wait_events* call) {
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  uint64_t nanoseconds = deadline.tv_nsec + call->timeout * (SECOND / 1000);
  deadline.tv_sec += nanoseconds / SECOND;
  deadline.tv_nsec = nanoseconds % SECOND;

  pthread_mutex_lock(&lock);
  uint64_t began = signal_count;
  int outcome, late = 0;
  while ((outcome = look_at(call, began)) == ETIMEDOUT && !late) {
    late = call->timeout == WAIT_FOREVER ? pthread_cond_wait(&changed, &lock)
                                         : pthread_cond_timedwait(&changed, &lock, &deadline);
  }
  pthread_mutex_unlock(&lock);
  call->wait_result = outcome ? KFD_WAIT_RESULT_TIMEOUT : KFD_WAIT_RESULT_COMPLETE;
  return outcome == ETIMEDOUT ? 0 : outcome;
}
