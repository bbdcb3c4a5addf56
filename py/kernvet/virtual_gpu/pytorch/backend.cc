// The classes that PyTorch wants of a device, forwarding to Python. Each request is a method in requests.py.
#include <ATen/EmptyTensor.h>
#include <ATen/core/Generator.h>
#include <ATen/core/PhiloxRNGEngine.h>
#include <ATen/core/Tensor.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/native/transformers/attention.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#include <mutex>

extern "C" {
int64_t (*kernvet_forward)(const char* request, int64_t first, int64_t second);
}

namespace at {
// Its header brings in all of ATen.
namespace native { void resize_bytes_cpu(StorageImpl* storage, size_t size); }

namespace {

const Device kOnly(DeviceType::CUDA, 0);
thread_local StreamId current_stream = 0;

template <class First = int64_t, class Second = int64_t>
int64_t ask(const char* request, First first = 0, Second second = 0) {
  return kernvet_forward(request, (int64_t)first, (int64_t)second);
}

Stream stream_of(StreamId id) { return Stream(Stream::UNSAFE, kOnly, id); }

void check(Device device) { TORCH_CHECK(device.index() <= 0, "CUDA error: invalid device ordinal"); }

// A tensor may die while Python unwinds or shuts down, so Python comes for the addresses later.
auto& freed = *new std::vector<void*>;
auto& freed_lock = *new std::mutex;

struct Memory : Allocator {
  Device device;
  explicit Memory(Device device) : device(device) {}
  static void release(void* address) { std::lock_guard<std::mutex> held(freed_lock); freed.push_back(address); }
  DataPtr allocate(size_t size) override {
    void* address = size ? (void*)ask("allocate", size, device.is_cpu()) : nullptr;
    TORCH_CHECK_WITH(OutOfMemoryError, address || !size, "CUDA out of memory. Tried to allocate ", size, " bytes.");
    return {address, address, &release, device};
  }
  DeleterFnPtr raw_deleter() const override { return &release; }
  void copy_data(void* to, const void* from, size_t size) const override { ask("define", to, size); memcpy(to, from, size); }
};
auto& device_memory = *new Memory(kOnly);
auto& pinned_memory = *new Memory(Device(kCPU));

struct Guard : c10::impl::DeviceGuardImplInterface {
  DeviceType type() const override { return DeviceType::CUDA; }
  Device exchangeDevice(Device device) const override { check(device); return kOnly; }
  Device getDevice() const override { return kOnly; }
  void setDevice(Device device) const override { check(device); }
  void uncheckedSetDevice(Device) const noexcept override {}
  DeviceIndex deviceCount() const noexcept override { return 1; }
  Stream getStream(Device) const noexcept override { return stream_of(current_stream); }
  Stream getDefaultStream(Device) const override { return stream_of(0); }
  Stream getNewStream(Device, int) const override { return stream_of(ask("new_stream")); }
  Stream getStreamFromGlobalPool(Device, bool) const override { return stream_of(ask("new_stream")); }
  Stream exchangeStream(Stream next) const noexcept override { return stream_of(std::exchange(current_stream, next.id())); }
  void record(void** event, const Stream& stream, DeviceIndex, c10::EventFlag) const override {
    *event = (void*)ask("record", *event, stream.id());
  }
  void block(void* event, const Stream& stream) const override { if (event) ask("wait", event, stream.id()); }
  bool queryEvent(void* event) const override { synchronizeEvent(event); return true; }
  bool queryStream(const Stream& stream) const override { synchronizeStream(stream); return true; }
  void synchronizeEvent(void* event) const override { if (event) ask("synchronize_event", event); }
  void synchronizeStream(const Stream& stream) const override { ask("synchronize_stream", stream.id()); }
  void synchronizeDevice(DeviceIndex) const override { ask("synchronize"); }
  void recordDataPtrOnStream(const DataPtr& data, const Stream& stream) const override { ask("share", data.get(), stream.id()); }
  double elapsedTime(void* first, void* second, DeviceIndex) const override { return ask("nanoseconds", first, second) / 1e6; }
};

struct DeviceGenerator : c10::GeneratorImpl {
  std::array<uint64_t, 2> state{default_rng_seed_val, 0};
  DeviceGenerator() : GeneratorImpl(kOnly, DispatchKeySet(DispatchKey::CUDA)) {}
  void set_current_seed(uint64_t seed) override { state = {seed, 0}; }
  void set_offset(uint64_t offset) override { state[1] = offset; }
  uint64_t current_seed() const override { return state[0]; }
  uint64_t get_offset() const override { return state[1]; }
  uint64_t seed() override { set_current_seed(c10::detail::getNonDeterministicRandom(true)); return state[0]; }
  void set_state(const TensorImpl& saved) override {
    detail::check_rng_state(saved);
    TORCH_CHECK(saved.numel() == sizeof state, "RNG state is wrong size");
    memcpy(&state, saved.data(), sizeof state);
  }
  c10::intrusive_ptr<TensorImpl> get_state() const override {
    TensorBase saved = detail::empty_cpu({sizeof state}, kByte);
    memcpy(saved.data_ptr(), &state, sizeof state);
    return saved.getIntrusivePtr();
  }
  GeneratorImpl* clone_impl() const override { auto* other = new DeviceGenerator; other->state = state; return other; }
};

struct Hooks : CUDAHooksInterface {
  void init() const override {}
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasCUDA() const override { return true; }
  bool hasPrimaryContext(DeviceIndex) const override { return true; }
  DeviceIndex deviceCount() const override { return 1; }
  DeviceIndex getCurrentDevice() const override { return 0; }
  DeviceIndex current_device() const override { return 0; }
  int getNumGPUs() const override { return 1; }
  double batchnormMinEpsilonCuDNN() const override { return 0; }
  void deviceSynchronize(DeviceIndex) const override { ask("synchronize"); }
  bool isPinnedPtr(const void* data) const override { return ask("is_pinned", data); }
  Device getDeviceFromPtr(void*) const override { return kOnly; }
  Allocator* getPinnedMemoryAllocator() const override { return &pinned_memory; }
  Allocator* getCUDADeviceAllocator() const override { return &device_memory; }
  Generator getNewGenerator(DeviceIndex) const override { return make_generator<DeviceGenerator>(); }
  const Generator& getDefaultGenerator(DeviceIndex) const override { static auto& one = *new Generator(getNewGenerator(0)); return one; }
};

// PyTorch's CUDA build registers hooks too, which these outrank.
const RegistererCUDAHooksRegistry hooks("CUDAHooks", c10::REGISTRY_PREFERRED, CUDAHooksRegistry(),
    [](CUDAHooksArgs) -> std::unique_ptr<CUDAHooksInterface> { return std::make_unique<Hooks>(); });

using std::optional;

Tensor empty(IntArrayRef size, optional<ScalarType> type, optional<Layout>, optional<Device> device, optional<bool>,
             optional<MemoryFormat> format) {
  check(device.value_or(kOnly));
  return detail::empty_generic(size, &device_memory, DispatchKeySet(DispatchKey::CUDA), dtype_or_default(type), format);
}

Tensor empty_strided(IntArrayRef size, IntArrayRef stride, optional<ScalarType> type, optional<Layout>,
                     optional<Device> device, optional<bool>) {
  check(device.value_or(kOnly));
  return detail::empty_strided_generic(size, stride, &device_memory, DispatchKeySet(DispatchKey::CUDA), dtype_or_default(type));
}

struct Silence : c10::WarningHandler {
  void process(const c10::Warning&) override {}
};

}  // namespace

extern "C" {

// After all of PyTorch's libraries are loaded, since the last to register wins.
void kernvet_install() {
  Silence silence;
  c10::WarningUtils::WarningHandlerGuard quiet(&silence);
  c10::impl::DeviceGuardImplRegistrar(DeviceType::CUDA, new Guard);
  c10::SetAllocator(DeviceType::CUDA, &device_memory, 255);
  // So that attention takes its plain path in the CUDA build too.
  native::_fused_sdp_choice_stub.set_cuda_dispatch_ptr(nullptr);
  auto& library = *new torch::Library(torch::Library::IMPL, "aten", DispatchKey::CUDA, __FILE__, __LINE__);
  library.impl("empty.memory_format", TORCH_FN(empty));
  library.impl("empty_strided", TORCH_FN(empty_strided));
}

// Four words for each thread from PyTorch's own engine, which Python cannot call.
void kernvet_philox(uint64_t seed, uint64_t round, uint64_t threads, uint32_t* words) {
  for (uint64_t thread = 0; thread < threads; ++thread) {
    philox_engine engine(seed, thread, round);
    for (int word = 0; word < 4; ++word) words[word * threads + thread] = engine();
  }
}

// For extensions, through cuda/native/torch_cuda.cc.
Allocator* kernvet_allocator() { return &device_memory; }
void kernvet_advance(DeviceGenerator* generator, uint64_t increment, uint64_t* seed, uint64_t* offset) {
  *seed = generator->state[0];
  *offset = std::exchange(generator->state[1], generator->state[1] + (increment + 3) / 4 * 4);
}

bool kernvet_resize(StorageImpl* storage, size_t size) try {
  native::resize_bytes_cpu(storage, size);
  return true;
} catch (const c10::Error&) {
  return false;
}

int64_t kernvet_current_stream() { return current_stream; }

void* kernvet_next_freed() {
  std::lock_guard<std::mutex> held(freed_lock);
  void* address = freed.empty() ? nullptr : freed.back();
  if (address) freed.pop_back();
  return address;
}
}
}  // namespace at
