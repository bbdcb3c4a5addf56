"""The kernel macros. docs/rules.md is their reference."""

load(
    "//rules/private:macros.bzl",
    _cc_kernel = "cc_kernel",
    _cuda_kernel = "cuda_kernel",
    _hlo_module = "hlo_module",
    _jax_kernel = "jax_kernel",
    _ptx_kernel = "ptx_kernel",
)

cc_kernel = _cc_kernel
cuda_kernel = _cuda_kernel
hlo_module = _hlo_module
jax_kernel = _jax_kernel
ptx_kernel = _ptx_kernel
