// Moves each process of a program onto the lock's glibc. src/launch/glibc.rs names this library in LD_AUDIT.
//
// The host's loader runs an audit library before it loads anything that the process needs, however the process was
// started: directly, from a script, or as a child. This one starts the process again through the lock's loader.

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

__attribute__((constructor)) static void relay(int count, char** words, char** environment) {
  char *loader = getenv("ACCEL_LOADER"), *folder = getenv("ACCEL_LOADER_PATH"), *others = getenv("LD_LIBRARY_PATH");
  // A process that was started through a loader has no interpreter.
  if (!loader || !folder || count < 1 || !getauxval(AT_BASE)) return;

  char program[PATH_MAX] = "", *search_path;
  char** command = calloc(count + 6, sizeof *command);
  if (command && readlink("/proc/self/exe", program, sizeof program - 1) > 0 &&
      asprintf(&search_path, others && *others ? "%s:%s" : "%s", folder, others) >= 0) {
    char** next = command;
    *next++ = loader;
    *next++ = "--library-path";
    *next++ = search_path;
    if (getenv("ACCEL_LOADER_TAKES_ARGV0")) {
      *next++ = "--argv0";
      *next++ = words[0];
    }
    *next++ = program;
    memcpy(next, words + 1, (count - 1) * sizeof *words);
    execve(loader, command, environment);
  }
  fprintf(stderr, "cannot start %s through %s: %m\n", words[0], loader);
  _exit(126);
}

// Declines to audit, so the loader unloads this library again.
__attribute__((visibility("default"))) unsigned la_version(unsigned version) {
  (void)version;
  return 0;
}
