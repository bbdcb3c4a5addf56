"""The macros. docs/rules.md is their reference."""

load("//rules/private:generated_programs.bzl", _xla_fuzz_test = "xla_fuzz_test")
load("//rules/private:layout.bzl", _layout_binary = "layout_binary", _layout_test = "layout_test")
load(
    "//rules/private:macros.bzl",
    _cc_kernel = "cc_kernel",
    _cuda_kernel = "cuda_kernel",
    _hlo_module = "hlo_module",
    _jax_kernel = "jax_kernel",
    _kernel_sequence = "kernel_sequence",
    _ptx_kernel = "ptx_kernel",
    _torch_kernel = "torch_kernel",
    _triton_kernel = "triton_kernel",
)
load("//rules/private:virtual_gpu.bzl", _virtual_gpu_test = "virtual_gpu_test")

cc_kernel = _cc_kernel
cuda_kernel = _cuda_kernel
hlo_module = _hlo_module
jax_kernel = _jax_kernel
kernel_sequence = _kernel_sequence
layout_binary = _layout_binary
layout_test = _layout_test
ptx_kernel = _ptx_kernel
torch_kernel = _torch_kernel
triton_kernel = _triton_kernel
virtual_gpu_test = _virtual_gpu_test
xla_fuzz_test = _xla_fuzz_test
