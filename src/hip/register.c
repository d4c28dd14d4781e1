// Registers one relocatable object's kernels and variables with HIP. clang's newer offload driver only lists them, for
// the link of a whole program, which here is the C++ toolchain's.
//
// src/hip/entries.rs defines ENTRIES, COUNT, FATBIN, HANDLE and HAS_VARIABLES. The device link defines those two
// symbols.

// LLVM's offloading entry, version 1.
struct Entry {
  unsigned long reserved;
  unsigned short version, language;
  unsigned flags;
  void* address;
  char* name;
  unsigned long size, data;
  void* pointer;
};
enum { VARIABLE, MANAGED, SURFACE, TEXTURE, KIND = 7, EXTERN = 8, CONSTANT = 16, NORMALIZED = 32 };

#pragma GCC visibility push(hidden)
extern struct Entry ENTRIES[];
extern const char FATBIN[];
extern void* HANDLE;
#pragma GCC visibility pop

int atexit(void (*)(void));
void* __hipRegisterFatBinary(const void*);
void __hipUnregisterFatBinary(void*);
void __hipRegisterFunction(void*, void*, char*, char*, int, void*, void*, void*, void*, void*);
void __hipRegisterVar(void*, void*, char*, char*, int, unsigned long, int, int);
void __hipRegisterManagedVar(void*, void*, void*, char*, unsigned long, unsigned);
void __hipRegisterSurface(void*, void*, char*, char*, int, int);
void __hipRegisterTexture(void*, void*, char*, char*, int, int, int);

__attribute__((section(".hipFatBinSegment"))) static const struct {
  int magic, version;
  const void *fatbin, *unused;
} wrapper = {0x48495046, 1, FATBIN, 0};

static void leave(void) {
  if (HANDLE) __hipUnregisterFatBinary(HANDLE);
  HANDLE = 0;
}

// The device link tells from an object's imports whether it has variables.
#if HAS_VARIABLES
static void add_variable(struct Entry* it) {
  int is_extern = (it->flags & EXTERN) != 0;
  switch (it->flags & KIND) {
    case VARIABLE:
      __hipRegisterVar(HANDLE, it->address, it->name, it->name, is_extern, it->size, (it->flags & CONSTANT) != 0, 0);
      break;
    case MANAGED:
      __hipRegisterManagedVar(HANDLE, it->pointer, it->address, it->name, it->size, it->data);
      break;
    case SURFACE:
      __hipRegisterSurface(HANDLE, it->address, it->name, it->name, it->data, is_extern);
      break;
    case TEXTURE:
      __hipRegisterTexture(HANDLE, it->address, it->name, it->name, it->data, (it->flags & NORMALIZED) != 0, is_extern);
  }
}
#endif

// This comes before the object's own constructors, which may launch a kernel.
__attribute__((constructor(101))) static void enter(void) {
  if (!HANDLE) HANDLE = __hipRegisterFatBinary(&wrapper);
  for (struct Entry* it = ENTRIES; it < ENTRIES + COUNT; it++) {
    if (!it->size) __hipRegisterFunction(HANDLE, it->address, it->name, it->name, -1, 0, 0, 0, 0, 0);
#if HAS_VARIABLES
    if (it->size) add_variable(it);
#endif
  }
  atexit(leave);
}
