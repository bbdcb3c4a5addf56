// AddressSanitizer's shadow memory, which marks the red zones around local arrays, globals and heap blocks.
// A byte stands for 8: 0 if all may be used, 1 to 7 if that many may, and a negative mark if none.

enum { GRANULE = 8, SHADOW_CHUNK = 1 << 20, ALLOCA_ZONE = 32 };
enum { RED_ZONE = -7, BLOCK_HEADER = -6, FREED = -3 };
static const uint64_t ADDRESSES = 1ull << 47;

// The instrumented code marks its own frames through this.
int8_t *__asan_shadow_memory_dynamic_address;
#define SHADOW(address) (__asan_shadow_memory_dynamic_address + (uint64_t)(address) / GRANULE)

// Only reserved, so that it counts against no limit on memory.
__attribute__((constructor(0))) static void reserve_shadow(void) {
  void *shadow = mmap(NULL, ADDRESSES / GRANULE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (shadow != MAP_FAILED) __asan_shadow_memory_dynamic_address = shadow;
  else _exit(NO_ADDRESS_SPACE);
}

static int maps_shadow(const void *address) {
  uint64_t offset = (const int8_t *)address - SHADOW(0), chunk = offset & -SHADOW_CHUNK;
  return offset < ADDRESSES / GRANULE && !mprotect(SHADOW(0) + chunk, SHADOW_CHUNK, PROT_READ | PROT_WRITE);
}

// The mark of the first byte that may not be used, or 0.
static inline int8_t poison_in(uint64_t start, size_t size) {
  if (start >= ADDRESSES || !size) return 0;  // The access will fault by itself.
  if (size > ADDRESSES - start) return RED_ZONE;
  for (uint64_t at = start & -GRANULE, end = start + size; at < end; at += GRANULE) {
    int8_t mark = *SHADOW(at);
    if (mark && (mark < 0 || end > at + mark)) return mark;
  }
  return 0;
}

// Of `whole` bytes from an aligned start, the first `size` may be used.
static void fence(uint64_t start, size_t size, size_t whole) {
  memset(SHADOW(start), 0, size / GRANULE);
  memset(SHADOW(start + size), RED_ZONE, whole / GRANULE - size / GRANULE);
  if (size % GRANULE) *SHADOW(start + size) = size % GRANULE;
}

static void unfence(uint64_t start, uint64_t end) {
  if (start && start < end) memset(SHADOW(start), 0, (end - start) / GRANULE);
}

struct global {
  uint64_t start, size, with_red_zone, unused[5];
};

void __asan_register_globals(const struct global *globals, size_t count) {
  for (size_t i = 0; i < count; i++) fence(globals[i].start, globals[i].size, globals[i].with_red_zone);
}

void __asan_unregister_globals(const struct global *globals, size_t count) {}

void __asan_alloca_poison(uint64_t start, size_t size) {
  fence(start - ALLOCA_ZONE, 0, ALLOCA_ZONE);
  fence(start, size, (size + 2 * ALLOCA_ZONE - 1) & -ALLOCA_ZONE);
}

void __asan_allocas_unpoison(uint64_t start, uint64_t end) { unfence(start, end); }

// For a variable in a frame of no fixed size, as it leaves and enters its scope.
void __asan_poison_stack_memory(uint64_t start, size_t size) { fence(start, 0, size); }
void __asan_unpoison_stack_memory(uint64_t start, size_t size) { fence(start, size, size); }

// Before a throw or a longjmp, which leave frames without clearing their marks.
void __asan_handle_no_return(void) {
  static _Thread_local uint64_t top;
  pthread_attr_t attributes;
  if (!top && !pthread_getattr_np(pthread_self(), &attributes)) {
    void *bottom;
    size_t size;
    pthread_attr_getstack(&attributes, &bottom, &size);
    pthread_attr_destroy(&attributes);
    top = (uint64_t)bottom + size;
  }
  unfence((uint64_t)__builtin_frame_address(0), top);
}

#define SET_SHADOW(mark) \
  void __asan_set_shadow_##mark(void *shadow, size_t size) { memset(shadow, 0x##mark, size); }

SET_SHADOW(00) SET_SHADOW(f1) SET_SHADOW(f2) SET_SHADOW(f3) SET_SHADOW(f8)
