// Heap blocks start as poison and end in a red zone. Freed ones are held back, so that a later use shows.

enum { HEAP_ZONE = 64 };
static int64_t quarantine_left = 256 << 20;

int __real_posix_memalign(void **result, size_t alignment, size_t size);
void *__real_realloc(void *old, size_t size);
void __real_free(void *block);

// These still come from malloc, so the C library may free them. The 8 bytes before one are malloc's own.
static void *new_block(size_t alignment, size_t size, int fill) {
  void *block;
  if (size > ADDRESSES || __real_posix_memalign(&block, alignment < 16 ? 16 : alignment, size + HEAP_ZONE))
    return NULL;
  SHADOW(block)[-1] = BLOCK_HEADER;
  fence((uint64_t)block, size, size + HEAP_ZONE);
  return memset(block, fill, size);
}

static void *unset_block(size_t alignment, size_t size) { return new_block(alignment, size, watch ? watch->poison : 0); }

static int is_ours(const void *block) { return block && SHADOW(block)[-1] == BLOCK_HEADER; }

static size_t size_of(const void *block) {
  size_t size = 0;
  while (!*SHADOW(block + size)) size += GRANULE;
  if (*SHADOW(block + size) == FREED) abort();
  return *SHADOW(block + size) > 0 ? size + *SHADOW(block + size) : size;
}

void __wrap_free(void *block) {
  if (is_ours(block)) {
    size_t whole = size_of(block) + HEAP_ZONE;
    int is_held = __atomic_sub_fetch(&quarantine_left, whole, __ATOMIC_RELAXED) > 0;
    memset(SHADOW(block), is_held ? FREED : 0, whole / GRANULE);
    if (is_held) return;
    SHADOW(block)[-1] = 0;
  }
  __real_free(block);
}

void *__wrap_malloc(size_t size) { return unset_block(0, size); }
void *__wrap_aligned_alloc(size_t alignment, size_t size) { return unset_block(alignment, size); }

void *__wrap_calloc(size_t count, size_t size) {
  return __builtin_mul_overflow(count, size, &size) ? NULL : new_block(0, size, 0);
}

int __wrap_posix_memalign(void **result, size_t alignment, size_t size) {
  if (alignment % sizeof(void *) || alignment & (alignment - 1)) return EINVAL;
  return (*result = unset_block(alignment, size)) ? 0 : ENOMEM;
}

void *__wrap_realloc(void *old, size_t size) {
  if (old && !is_ours(old)) return __real_realloc(old, size);
  void *block = unset_block(0, size);
  if (block && old) {
    memcpy(block, old, size < size_of(old) ? size : size_of(old));
    __wrap_free(old);
  }
  return block;
}

// C++'s `new` and `delete`, for single objects and for arrays.
void *__wrap__Znwm(size_t size) { return unset_block(0, size) ?: (abort(), NULL); }
void *__wrap__Znam(size_t size) __attribute__((alias("__wrap__Znwm")));
void __wrap__ZdlPv(void *block) __attribute__((alias("__wrap_free")));
void __wrap__ZdaPv(void *block) __attribute__((alias("__wrap_free")));
void __wrap__ZdlPvm(void *block) __attribute__((alias("__wrap_free")));
void __wrap__ZdaPvm(void *block) __attribute__((alias("__wrap_free")));
