// A CUDA driver whose functions are those of `support.mock_driver`, in the Python process that loads it.
void* PyImport_ImportModule(const char* name);
void* PyObject_CallMethod(void* object, const char* name, const char* format, ...);
void* PyLong_AsVoidPtr(void* number);
int PyGILState_Ensure(void);
void PyGILState_Release(int state);

int cuGetProcAddress_v2(const char* name, void** function, int version, unsigned long long flags, int* status) {
  int state = PyGILState_Ensure();
  *function = PyLong_AsVoidPtr(PyObject_CallMethod(PyImport_ImportModule("support.mock_driver"), "find", "s", name));
  PyGILState_Release(state);
  if (status) *status = 0;
  return 0;
}
