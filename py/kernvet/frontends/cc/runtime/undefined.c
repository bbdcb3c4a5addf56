// Notes the first undefined behaviour. The run goes on, since a stray access or a crash that follows says more.

static void note_undefined(const char *name) {
  if (!watch) return;
  if (!watch->undefined[0]) {
    strcpy(watch->undefined, name);
    record_frames(watch->undefined_frames);
  }
  // No code follows these two.
  if (!strcmp(name, "builtin_unreachable") || !strcmp(name, "missing_return")) stop(DEAD_END);
}

// It is used once for each check in sanitizers.py.
#define HANDLER(name) \
  void __ubsan_handle_##name##_minimal(void) { note_undefined(#name); }
