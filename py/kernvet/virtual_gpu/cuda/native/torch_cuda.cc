// What extensions use of PyTorch's libc10_cuda and libtorch_cuda, on a machine with one GPU.
// The classes are declared here with PyTorch's layout. So this compiles in a moment, and serves any version of it.
#include <cstdint>
#include <ostream>
#include <stdexcept>
#include <string>
#include <utility>

enum cudaError { cudaSuccess = 0, cudaErrorInvalidDevice = 101 };
enum cublasStatus_t : int {};
struct CUstream_st;
struct cublasContext;
struct cublasLtContext;
struct cudaDeviceProp;

// Trampolines to Python.
extern "C" {
int aoti_torch_get_current_cuda_stream(int32_t, int64_t*);
int torch_set_current_cuda_stream(int64_t, int32_t);
int torch_get_cuda_stream_from_pool(bool, int32_t, int64_t*);
int torch_get_current_cuda_blas_handle(cublasContext**);
int torch_c10_cuda_check_msg(int32_t, const char*, const char*, uint32_t, bool, char**);
int kernvet_torch_synchronize(int64_t*);
int kernvet_torch_refuse(const char*);
cudaDeviceProp* kernvet_torch_properties();
const char* kernvet_torch_blas_status(int);
void* kernvet_torch_backend(const char*);
void* kernvet_torch_generator();
}

namespace {
[[noreturn]] void refuse(const char* what) {
  kernvet_torch_refuse(what);
  throw std::runtime_error(std::string(what) + " is not modelled by the virtual GPU");
}
}  // namespace

// A function of the PyTorch device's own library, which is compiled with PyTorch's headers.
#define BACKEND(result, name, ...) reinterpret_cast<result (*)(__VA_ARGS__)>(kernvet_torch_backend(name))

namespace c10 {
// Only ever made in its caller's memory.
struct DataPtr {
  ~DataPtr() {}
};
struct Allocator {
  virtual ~Allocator() = 0;
  virtual DataPtr allocate(size_t) = 0;
};
}  // namespace c10

namespace at {
struct Generator;
struct PhiloxCudaState {
  uint64_t seed = 0, offset = 0, offset_in_graph = 0;
  bool is_captured = false;
};
struct CUDAGeneratorImpl {
  static int8_t device_type();
  PhiloxCudaState philox_cuda_state(uint64_t increment);
  std::pair<uint64_t, uint64_t> philox_engine_inputs(uint64_t increment);
};

int8_t CUDAGeneratorImpl::device_type() { return 1; }
PhiloxCudaState CUDAGeneratorImpl::philox_cuda_state(uint64_t increment) {
  PhiloxCudaState state;
  BACKEND(void, "kernvet_advance", void*, uint64_t, uint64_t*, uint64_t*)(this, increment, &state.seed, &state.offset);
  return state;
}
std::pair<uint64_t, uint64_t> CUDAGeneratorImpl::philox_engine_inputs(uint64_t increment) {
  PhiloxCudaState state = philox_cuda_state(increment);
  return {state.seed, state.offset};
}

namespace cuda {
c10::Allocator* getCUDADeviceAllocator() { return BACKEND(c10::Allocator*, "kernvet_allocator")(); }
namespace detail {
const Generator& getDefaultCUDAGenerator(int8_t) { return *static_cast<Generator*>(kernvet_torch_generator()); }
}  // namespace detail
}  // namespace cuda
}  // namespace at

namespace c10::cuda {
using Index = int8_t;

struct CUDAStream {
  int8_t type = 1;
  Index index = 0;
  int64_t id = 0;
  CUstream_st* stream() const;
  bool query() const;
  void synchronize() const;
};

void c10_cuda_check_implementation(int32_t error, const char* file, const char* function, uint32_t line, bool assertions) {
  char* message = nullptr;
  torch_c10_cuda_check_msg(error, file, function, line, assertions, &message);
  if (message) throw std::runtime_error(message);
}
// Its signature before PyTorch 2.10.
void c10_cuda_check_implementation(int32_t error, const char* file, const char* function, int line, bool assertions) {
  c10_cuda_check_implementation(error, file, function, uint32_t(line), assertions);
}
static void check(int error) {
  if (error) c10_cuda_check_implementation(error, "", "", 0, false);
}
const char* get_cuda_check_suffix() noexcept { return ""; }

Index device_count() noexcept { return 1; }
Index device_count_ensure_non_zero() { return 1; }
Index current_device() { return 0; }
bool hasPrimaryContext(Index) { return true; }
cudaError GetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
cudaError GetDevice(Index* device) { return *device = 0, cudaSuccess; }
cudaError SetDevice(Index device) { return device > 0 ? cudaErrorInvalidDevice : cudaSuccess; }
cudaError SetDevice(Index device, bool) { return SetDevice(device); }
cudaError MaybeSetDevice(Index device) { return SetDevice(device); }
Index ExchangeDevice(Index device) { return check(SetDevice(device)), 0; }
Index MaybeExchangeDevice(Index device) { return ExchangeDevice(device); }
void set_device(Index device) { ExchangeDevice(device); }
void set_device(Index device, bool) { ExchangeDevice(device); }
void SetTargetDevice() {}
void warn_or_error_on_sync() {}
void device_synchronize() { check(kernvet_torch_synchronize(nullptr)); }

// A stream's id is its handle.
CUstream_st* CUDAStream::stream() const { return reinterpret_cast<CUstream_st*>(id); }
void CUDAStream::synchronize() const { check(kernvet_torch_synchronize(const_cast<int64_t*>(&id))); }
bool CUDAStream::query() const { return synchronize(), true; }
CUDAStream getDefaultCUDAStream(Index) { return {}; }
CUDAStream getStreamFromExternal(CUstream_st* stream, Index) { return {1, 0, reinterpret_cast<int64_t>(stream)}; }
CUDAStream getCurrentCUDAStream(Index device) {
  CUDAStream current;
  return check(aoti_torch_get_current_cuda_stream(device, &current.id)), current;
}
CUDAStream getStreamFromPool(bool is_urgent, Index device) {
  CUDAStream fresh;
  return check(torch_get_cuda_stream_from_pool(is_urgent, device, &fresh.id)), fresh;
}
CUDAStream getStreamFromPool(int priority, Index device) { return getStreamFromPool(priority < 0, device); }
void setCurrentCUDAStream(CUDAStream stream) { check(torch_set_current_cuda_stream(stream.id, stream.index)); }
std::ostream& operator<<(std::ostream& out, const CUDAStream& s) { return out << "stream " << s.id << " on device cuda:0"; }

// Its methods change places from one version to the next, so all refuse but `allocate`, which follows the destructors.
namespace CUDACachingAllocator {
static void method() { refuse("this method of PyTorch's caching allocator"); }
static DataPtr allocate(void*, size_t size) { return at::cuda::getCUDADeviceAllocator()->allocate(size); }
static struct Refusing {
  void (**table)() = methods;
  void (*methods[128])();
  Refusing() {
    for (auto& each : methods) each = method;
    methods[2] = reinterpret_cast<void (*)()>(allocate);
  }
} refusing;
void* allocator = &refusing;
// PyTorch's CUDA build stores its own there as it loads, which has no device to allocate on.
extern "C" void kernvet_reclaim_allocator() { allocator = &refusing; }
}  // namespace CUDACachingAllocator
}  // namespace c10::cuda

namespace at::cuda {
cudaDeviceProp* getCurrentDeviceProperties() { return kernvet_torch_properties(); }
cudaDeviceProp* getDeviceProperties(int8_t) { return kernvet_torch_properties(); }
int warp_size() { return 32; }
bool canDeviceAccessPeer(int8_t, int8_t) { return false; }
void clearCublasWorkspaces() {}
cublasContext* getCurrentCUDABlasHandle() {
  cublasContext* handle;
  return c10::cuda::check(torch_get_current_cuda_blas_handle(&handle)), handle;
}
cublasContext* getCurrentCUDABlasHandle(bool) { return getCurrentCUDABlasHandle(); }
cublasLtContext* getCurrentCUDABlasLtHandle() { return reinterpret_cast<cublasLtContext*>(getCurrentCUDABlasHandle()); }
namespace blas {
const char* _cublasGetErrorEnum(cublasStatus_t status) { return kernvet_torch_blas_status(status); }
}  // namespace blas
}  // namespace at::cuda
