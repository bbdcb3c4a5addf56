// Records the order in which a program's blocks run. tracing.py puts a call at the start of each, and defines the sizes.
//
// A block that was recorded a moment ago is left out, since it is in the cache under any layout. What remains is cut
// into bursts, of which a uniform sample is kept in a mapped file. Threads may garble an entry, but cannot stray.

#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct burst {
  uint32_t number;  // from 1, in the order of time
  uint32_t blocks[BURST];
};

static struct burst *sample, discarded, *current = &discarded;
static uint32_t recorded_at[BLOCKS], now = RECENT, bursts;
static uint64_t random_state = 1;

__attribute__((constructor(101))) static void start(void) {
  const char *path = getenv("KERNVET_TRACE");
  int file = path ? open(path, O_RDWR) : -1;
  if (file < 0) return;
  void *mapped = mmap(0, SAMPLED * sizeof *sample, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (mapped != MAP_FAILED) sample = mapped, now = BURST;
}

__attribute__((target("general-regs-only"))) void kernvet_record(uint32_t block) {
  const uint32_t time = now;
  if (time - recorded_at[block] < RECENT || !sample) return;
  if (time % BURST == 0) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    const uint32_t number = bursts++, slot = number < SAMPLED ? number : (random_state >> 33) % (number + 1);
    current = slot < SAMPLED ? &sample[slot] : &discarded;
    current->number = number + 1;
  }
  current->blocks[time % BURST] = block + 1;
  recorded_at[block] = time;
  now = time + 1;
}

// The block's number is on the stack. Every register may be live, and so may the flags.
__asm__(
    ".text\n.globl kernvet_trace\nkernvet_trace:\npushfq\n"
    ".irp name,rax,rcx,rdx,rsi,rdi,r8,r9,r10,r11\npushq %\\name\n.endr\n"
    "movl 88(%rsp),%edi\ncallq kernvet_record\n"
    ".irp name,r11,r10,r9,r8,rdi,rsi,rdx,rcx,rax\npopq %\\name\n.endr\n"
    "popfq\nretq $8\n");
