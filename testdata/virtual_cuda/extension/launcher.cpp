// What extensions use of PyTorch's CUDA libraries. Tensors come as addresses, since their headers take a minute to compile.
#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/CUDAGeneratorImpl.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

void launch_fill(float* x, int blocks, int threads, float value, cudaStream_t stream);

extern "C" {
const char* fill(float* x, int blocks, int threads, bool checks, bool on_default_stream) {
  c10::cuda::CUDAGuard guard(0);
  c10::cuda::CUDAStreamGuard on(on_default_stream ? c10::cuda::getDefaultCUDAStream() : c10::cuda::getCurrentCUDAStream());
  launch_fill(x, blocks, threads, at::cuda::getCurrentDeviceProperties()->major, c10::cuda::getCurrentCUDAStream());
  try {
    if (checks) C10_CUDA_KERNEL_LAUNCH_CHECK();
  } catch (const std::exception& error) {
    return strdup(error.what());
  }
  return nullptr;
}

void sum_of_squares(int count, float* out) {
  c10::DataPtr scratch = c10::cuda::CUDACachingAllocator::get()->allocate(4 * count);
  float* x = static_cast<float*>(scratch.get());
  launch_fill(x, 1, count, 3, c10::cuda::getCurrentCUDAStream());
  cublasSdot(at::cuda::getCurrentCUDABlasHandle(), count, x, 1, x, 1, out);
}

int seed_and_offset(int increment) {
  auto* generator = at::get_generator_or_default<at::CUDAGeneratorImpl>({}, at::cuda::detail::getDefaultCUDAGenerator());
  at::PhiloxCudaState state = generator->philox_cuda_state(increment);
  return 100 * state.seed_.val + state.offset_.val;
}
}
