// Calls a kernel on each set of arguments in a file, again and again, and writes its outputs.
// usage: program INPUTS OUTPUTS ROUNDS. driver.py writes INPUTS, and adds `kernvet_call` to this text.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

void kernvet_call(const void *arguments);

// INPUTS is a header, then for each call the bytes of its arguments and each region with its first contents.
struct header {
  uint64_t calls, argument_bytes, regions;
};

struct region {
  char *address;
  uint64_t bytes, is_initialized, is_output;
};

struct call {
  void *arguments;
  struct region *regions;
  char **originals;  // null for a region that need not be restored
};

static void require(int condition, const char *step) {
  if (condition) return;
  fprintf(stderr, "kernvet's driver cannot %s\n", step);
  exit(125);
}

static void *allocate(size_t bytes) {
  void *memory = malloc(bytes + 1);
  require(memory != NULL, "allocate memory");
  return memory;
}

static void *read_bytes(FILE *file, size_t bytes) {
  void *data = allocate(bytes);
  require(fread(data, 1, bytes, file) == bytes, "read its inputs");
  return data;
}

static struct call load(FILE *file, const struct header *header) {
  struct call call;
  call.arguments = read_bytes(file, header->argument_bytes);
  call.regions = read_bytes(file, header->regions * sizeof(struct region));
  call.originals = allocate(header->regions * sizeof(char *));
  for (size_t i = 0; i < header->regions; i++) {
    struct region region = call.regions[i];
    void *mapped = mmap(region.address, region.bytes + !region.bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(mapped == region.address, "map a buffer");
    call.originals[i] = read_bytes(file, region.bytes);
    memcpy(region.address, call.originals[i], region.bytes);
  }
  return call;
}

// Copying back what the kernel leaves alone would only dilute the timing.
static void call_first(struct call *call, size_t regions, FILE *outputs) {
  kernvet_call(call->arguments);
  for (size_t i = 0; i < regions; i++) {
    struct region region = call->regions[i];
    if (region.is_output) require(fwrite(region.address, 1, region.bytes, outputs) == region.bytes, "write outputs");
    if (!region.is_initialized || !memcmp(region.address, call->originals[i], region.bytes)) call->originals[i] = NULL;
  }
}

static void call_again(const struct call *call, size_t regions) {
  for (size_t i = 0; i < regions; i++)
    if (call->originals[i]) memcpy(call->regions[i].address, call->originals[i], call->regions[i].bytes);
  kernvet_call(call->arguments);
}

// Linked with --wrap=main, since the kernel's file may have a `main` too.
int __wrap_main(int argc, char **argv) {
  require(argc == 4, "run without INPUTS OUTPUTS ROUNDS");
  FILE *inputs = fopen(argv[1], "rb"), *outputs = fopen("unfinished", "wb");
  require(inputs && outputs, "open its files");
  const struct header *header = read_bytes(inputs, sizeof *header);
  struct call *calls = allocate(header->calls * sizeof *calls);
  for (size_t i = 0; i < header->calls; i++) calls[i] = load(inputs, header);

  for (size_t i = 0; i < header->calls; i++) call_first(&calls[i], header->regions, outputs);
  for (long long round = atoll(argv[3]); round > 1; round--)
    for (size_t i = 0; i < header->calls; i++) call_again(&calls[i], header->regions);

  // OUTPUTS appears last, so that a kernel that calls exit(0) does not pass.
  require(!fclose(outputs) && !rename("unfinished", argv[2]), "write outputs");
  return 0;
}
