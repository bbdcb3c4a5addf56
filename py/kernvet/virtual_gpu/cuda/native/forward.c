// Hands each call of a stand-in library to the Python function of the same name. A program that is not Python starts one.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// CUDA's functions take integers, pointers and structs of them. Passing on more words than any has passes on all of
// its arguments, in registers and on the stack, so only Python needs to know the signatures.
typedef uint64_t word;
#define WORDS(T) T a, T b, T c, T d, T e, T f, T g, T h, T i, T j, T k, T l, T m, T n, T o, T p, T q, T r, T s, T t, T u, T v, T w, T x
typedef word (*function)(WORDS(word));
struct symbol {
  function target;
  const char *name;
};

enum { INTERRUPTED = -2, UNLOADING = 4 };
#define PYTHON(result, name, ...) ((result(*)(__VA_ARGS__))dlsym(RTLD_DEFAULT, #name))

static int (*is_running)(void);
static void *(*thread_state)(void);

static void fail(const char *message, const char *detail) {
  fprintf(stderr, "kernvet: %s\n  %s\n", message, detail);
  _exit(2);
}

static void run(const char *code) {
  int state = PYTHON(int, PyGILState_Ensure, void)();
  PYTHON(int, PyRun_SimpleString, const char *)(code);
  PYTHON(void, PyGILState_Release, int)(state);
}

// The interpreter stays up, since destructors may still free device memory.
static void finish(void) {
  fflush(NULL);
  run("import atexit, sys; atexit._run_exitfuncs(); sys.stdout.flush(); sys.stderr.flush()");
}

static void embed(void) {
  const char *library = getenv("KERNVET_LIBPYTHON"), *home = getenv("KERNVET_PYTHON_HOME"), *python = getenv("KERNVET_PYTHON");
  if (!library || !home || !python) fail("this program was built for the virtual GPU", "Run it under `kernvet exec`.");
  if (!*library)
    fail("a CUDA program needs Python's shared library, and this Python has none",
         "Install it (on Debian, libpython3-dev), or use a Python that was built with --enable-shared.");
  if (!dlopen(library, RTLD_NOW | RTLD_GLOBAL)) fail("Python's shared library cannot be loaded", dlerror());
  char *locale = strdup(setlocale(LC_ALL, NULL));
  setenv("PYTHONHOME", home, 1);
  setenv("PYTHONEXECUTABLE", python, 1);
  PYTHON(void, Py_InitializeEx, int)(0);
  PYTHON(void *, PyEval_SaveThread, void)();
  setlocale(LC_ALL, locale);
  free(locale);
  // Importing `signal` takes over Ctrl-C, which should still end the program.
  run("import os, signal, sys; del os.environ['PYTHONHOME'], os.environ['PYTHONEXECUTABLE']\n"
      "if signal.getsignal(signal.SIGINT) is signal.default_int_handler: signal.signal(signal.SIGINT, signal.SIG_DFL)\n"
      "sys.path[:] = os.environ['KERNVET_PYTHON_PATH'].split(os.pathsep)");
  atexit(finish);
}

static void start(void) {
  if (!PYTHON(int, Py_IsInitialized, void)) embed();
  is_running = PYTHON(int, Py_IsInitialized, void);
  thread_state = PYTHON(void *, PyGILState_GetThisThreadState, void);
}

static function resolve(const char *name) {
  int state = PYTHON(int, PyGILState_Ensure, void)();
  void *module = PYTHON(void *, PyImport_ImportModule, const char *)("kernvet.virtual_gpu.cuda.entry");
  void *address = module ? PYTHON(void *, PyObject_CallMethod, void *, const char *, const char *, ...)(module, "address_of", "s", name) : NULL;
  if (!address) {
    PYTHON(void, PyErr_Print, void)();
    fail("the virtual GPU cannot be loaded into this program", "Its Python must be one that has kernvet installed.");
  }
  function target = (function)PYTHON(void *, PyLong_AsVoidPtr, void *)(address);
  PYTHON(void, PyGILState_Release, int)(state);
  return target;
}

// Each trampoline sets this and jumps to `kernvet_forward`, which leaves the arguments where they are.
__attribute__((visibility("hidden"), tls_model("initial-exec"))) __thread struct symbol *kernvet_called;

__attribute__((visibility("hidden"))) word kernvet_forward(WORDS(word)) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  struct symbol *symbol = kernvet_called;
  pthread_once(&once, start);
  if (!is_running()) return strncmp(symbol->name, "cudaGetError", 12) ? UNLOADING : (word) "driver shutting down";
  // A thread that Python did not start would lose its last error, and all else that is its own, after each call.
  if (!thread_state()) {
    PYTHON(int, PyGILState_Ensure, void)();
    PYTHON(void *, PyEval_SaveThread, void)();
  }
  if (!symbol->target) symbol->target = resolve(symbol->name);
  word result = symbol->target(WORDS());
  if (result == (word)INTERRUPTED) raise(SIGINT);
  return result;
}
