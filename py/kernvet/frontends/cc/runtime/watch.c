// Records why a run stopped. executors/native/process.py mirrors `struct watch`.
// The files of this folder are compiled as one, and linked into every native build of a C kernel.

#define _GNU_SOURCE
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

enum { MOST_FRAMES = 32, PAGE_FAULT_ON_WRITE = 2, NO_ADDRESS_SPACE = 97 };
enum { BAD_ACCESS = -1, OVERRUN = -2, AFTER_FREE = -3, DEAD_END = -4 };

struct watch {
  uint64_t arena, arena_bytes;
  const uint8_t *allowed;  // for each byte of the arena
  uint32_t *writers;       // for each byte, the offset in this library of the last store to it
  int64_t stop;            // a signal, or one of the four reasons above
  int64_t signal_code, is_write;
  uint64_t address;
  int64_t frames[MOST_FRAMES];  // offsets in this library, innermost first, ended by 0
  int64_t returned;
  int64_t poison;  // the byte that fills a new heap block
  char undefined[40];  // the name of the first check for undefined behaviour that failed
  int64_t undefined_frames[MOST_FRAMES];
};

extern const char __ehdr_start[], _etext[];

static struct watch *watch;

static int maps_shadow(const void *address);

static void record_frames(int64_t *frames) {
  void *stack[2 * MOST_FRAMES];
  int depth = backtrace(stack, 2 * MOST_FRAMES);
  int kept = frames[0] != 0;
  for (int i = 0; i < depth && kept < MOST_FRAMES - 1; i++) {
    const char *after_call = stack[i];
    if (after_call > __ehdr_start && after_call <= _etext) frames[kept++] = after_call - 1 - __ehdr_start;
  }
}

static _Noreturn void stop(int64_t reason) {
  watch->stop = reason;
  record_frames(watch->frames);
  _exit(1);
}

static void on_signal(int number, siginfo_t *info, void *context) {
  const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  const char *instruction = (const char *)registers[REG_RIP];
  if (number == SIGSEGV && maps_shadow(info->si_addr)) return;
  if (!watch || watch->stop) _exit(1);  // In a constructor, or the stack was too damaged to walk.
  if (instruction > __ehdr_start && instruction < _etext) watch->frames[0] = instruction - __ehdr_start;
  watch->signal_code = info->si_code;
  watch->address = (uint64_t)info->si_addr;
  watch->is_write = (registers[REG_ERR] & PAGE_FAULT_ON_WRITE) != 0;
  stop(number);
}

__attribute__((constructor(0))) static void catch_signals(void) {
  static char spare_stack[1 << 17];
  static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGPROF};
  sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
  struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) sigaction(signals[i], &action, NULL);
}

void kernvet_watch(struct watch *shared, int64_t cpu_microseconds) {
  watch = shared;
  struct itimerval limit = {.it_value = {cpu_microseconds / 1000000, cpu_microseconds % 1000000}};
  setitimer(ITIMER_PROF, &limit, NULL);
}
