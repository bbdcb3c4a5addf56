// Linked into every native build of a C kernel. It records why a run stopped, and in the checked
// build it judges each access. executors/native/process.py mirrors `struct watch`.

#define _GNU_SOURCE
#include <execinfo.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

enum { MOST_FRAMES = 32, BAD_ACCESS = -1, OVERRUN = -2, PAGE_FAULT_ON_WRITE = 2 };

struct watch {
  uint64_t arena, arena_bytes;
  const uint8_t *allowed;  // for each byte of the arena
  uint32_t *writers;       // for each byte, the offset in this library of the last store to it
  int64_t stop;            // a signal, BAD_ACCESS or OVERRUN
  int64_t signal_code, is_write;
  uint64_t address;
  int64_t frames[MOST_FRAMES];  // offsets in this library, innermost first, ended by 0
  int64_t returned;
  int64_t poison;  // the byte that fills a new heap block
};

extern const char __ehdr_start[], _etext[];

static struct watch *watch;
static _Thread_local int next_access_overruns;

static _Noreturn void stop(int64_t reason) {
  void *stack[2 * MOST_FRAMES];
  watch->stop = reason;
  int depth = backtrace(stack, 2 * MOST_FRAMES);
  int kept = watch->frames[0] != 0;
  for (int i = 0; i < depth && kept < MOST_FRAMES - 1; i++) {
    const char *after_call = stack[i];
    if (after_call > __ehdr_start && after_call <= _etext) watch->frames[kept++] = after_call - 1 - __ehdr_start;
  }
  _exit(1);
}

static void on_signal(int number, siginfo_t *info, void *context) {
  const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  const char *instruction = (const char *)registers[REG_RIP];
  if (watch->stop) _exit(1);  // The stack was too damaged to walk.
  if (instruction > __ehdr_start && instruction < _etext) watch->frames[0] = instruction - __ehdr_start;
  watch->signal_code = info->si_code;
  watch->address = (uint64_t)info->si_addr;
  watch->is_write = (registers[REG_ERR] & PAGE_FAULT_ON_WRITE) != 0;
  stop(number);
}

void kernvet_watch(struct watch *shared, int64_t cpu_microseconds) {
  static char spare_stack[1 << 17];
  static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGPROF};
  watch = shared;
  sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
  struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) sigaction(signals[i], &action, NULL);
  struct itimerval limit = {.it_value = {cpu_microseconds / 1000000, cpu_microseconds % 1000000}};
  setitimer(ITIMER_PROF, &limit, NULL);
}

static inline void check(const void *address, size_t size, int is_write, const char *caller) {
  if (!watch) return;  // A constructor, at load time.
  if (next_access_overruns) {
    watch->is_write = is_write;
    stop(OVERRUN);
  }
  uint64_t start = (uint64_t)address - watch->arena;
  if (start >= watch->arena_bytes) return;
  // The arena ends with a guard zone, so the loop cannot leave it.
  for (uint64_t byte = start; byte - start < size; byte++) {
    if (!watch->allowed[byte]) {
      watch->address = watch->arena + byte;
      watch->is_write = is_write;
      stop(BAD_ACCESS);
    }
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
void __asan_handle_no_return(void) {}

// Called just before the access, which then tells whether it reads or writes.
void __ubsan_handle_local_out_of_bounds_minimal(void) { next_access_overruns = 1; }

void *__real_malloc(size_t size);

void *__wrap_malloc(size_t size) {
  void *block = __real_malloc(size);
  return block && watch ? memset(block, watch->poison, size) : block;
}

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
