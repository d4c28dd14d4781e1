// What the mock saw, for the report: records that end in a NUL, with tabs between their fields. Every process of the
// program appends to one file. src/launch/journal.rs reads it.

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "mock.h"

const char* mock_folder(void) {
  const char* folder = getenv("ACCEL_MOCK_GPU");
  return folder ? folder : "/nonexistent";
}

void journal(const char* format, ...) {
  int saved_errno = errno;
  char *path, *record;
  va_list fields;
  va_start(fields, format);
  int length = vasprintf(&record, format, fields);
  va_end(fields);
  if (length >= 0 && asprintf(&path, "%s/journal", mock_folder()) >= 0) {
    // The program may close any descriptor, so none is kept. `open` would lead back to interpose.c.
    int file = syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file >= 0 && write(file, record, length + 1) < 0) perror("mock_gpu: cannot write the journal");
    if (file >= 0) close(file);
    free(path);
  }
  if (length >= 0) free(record);
  errno = saved_errno;
}

void journal_file(const char* path) {
  if (path[0] == '/') {
    journal("file\t%s", path);
    return;
  }
  char* folder = getcwd(NULL, 0);
  if (folder) journal("file\t%s/%s", folder, path);
  free(folder);
}

// How many objects the loader had ever added when they were last written. The loader's own lock guards it.
static unsigned long long journalled_adds;

static int journal_library(struct dl_phdr_info* object, size_t size, void* is_first) {
  (void)size;
  if (*(bool*)is_first && object->dlpi_adds == journalled_adds) return 1;
  *(bool*)is_first = false;
  journalled_adds = object->dlpi_adds;
  if (strchr(object->dlpi_name, '/')) journal_file(object->dlpi_name);
  return 0;
}

// The loader opens libraries past the C library, and a `dlopen` of ours would lose its caller's search path. So the
// loader's list is read at each call of the driver, and at the end.
__attribute__((destructor)) void journal_libraries(void) {
  bool is_first = true;
  dl_iterate_phdr(journal_library, &is_first);
}
