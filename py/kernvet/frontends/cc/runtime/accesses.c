// Judges each access of the checked build, and those that the C library makes for it.

static _Thread_local int next_access_overruns;

static _Noreturn void refuse(int64_t reason, uint64_t address, int is_write) {
  watch->address = address;
  watch->is_write = is_write;
  stop(reason);
}

static inline void check(const void *address, size_t size, int is_write, const char *caller) {
  if (!watch) return;  // A constructor, at load time.
  if (next_access_overruns) refuse(OVERRUN, 0, is_write);
  uint64_t start = (uint64_t)address - watch->arena;
  if (start >= watch->arena_bytes) {
    int8_t mark = poison_in((uint64_t)address, size);
    if (mark) refuse(mark == FREED ? AFTER_FREE : OVERRUN, 0, is_write);
    return;
  }
  // The arena ends with a guard zone, so the loop cannot leave it.
  for (uint64_t byte = start; byte - start < size; byte++) {
    if (!watch->allowed[byte]) refuse(BAD_ACCESS, watch->arena + byte, is_write);
    if (is_write) watch->writers[byte] = caller - 1 - __ehdr_start;
  }
}

#define CALLER __builtin_return_address(0)
#define CHECKS(size)                                                                      \
  void __asan_load##size##_noabort(void *address) { check(address, size, 0, CALLER); } \
  void __asan_store##size##_noabort(void *address) { check(address, size, 1, CALLER); }

CHECKS(1) CHECKS(2) CHECKS(4) CHECKS(8) CHECKS(16)

void __asan_loadN_noabort(void *address, size_t size) { check(address, size, 0, CALLER); }
void __asan_storeN_noabort(void *address, size_t size) { check(address, size, 1, CALLER); }

// Called just before the access, which then tells whether it reads or writes.
void __ubsan_handle_local_out_of_bounds_minimal(void) { next_access_overruns = 1; }

void *__asan_memset(void *to, int value, size_t size) {
  check(to, size, 1, CALLER);
  return memset(to, value, size);
}

void *__asan_memmove(void *to, const void *from, size_t size) {
  check(to, size, 1, CALLER);
  check(from, size, 0, CALLER);
  return memmove(to, from, size);
}

void *__asan_memcpy(void *to, const void *from, size_t size) __attribute__((alias("__asan_memmove")));

int __real_memcmp(const void *first, const void *second, size_t size);
void *__real_memchr(const void *start, int wanted, size_t size);
size_t __real_strlen(const char *text);

int __wrap_memcmp(const void *first, const void *second, size_t size) {
  check(first, size, 0, CALLER);
  check(second, size, 0, CALLER);
  return __real_memcmp(first, second, size);
}

int __wrap_bcmp(const void *first, const void *second, size_t size) __attribute__((alias("__wrap_memcmp")));

void *__wrap_memchr(const void *start, int wanted, size_t size) {
  char *found = __real_memchr(start, wanted, size);
  check(start, found ? found + 1 - (const char *)start : size, 0, CALLER);
  return found;
}

size_t __wrap_strlen(const char *text) {
  size_t length = __real_strlen(text);
  check(text, length + 1, 0, CALLER);
  return length;
}
