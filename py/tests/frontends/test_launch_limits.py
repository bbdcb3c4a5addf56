"""Launches that the driver refuses, whatever the kernel computes."""

import pytest

import kernvet

ARGS = ["y: out f32[1]", "x: in f32[1]"]
SHARED = """__global__ void k(float *y, const float *x) {
  __shared__ volatile float fixed[256];
  extern __shared__ volatile float sized[];
  fixed[0] = *x;
  sized[0] = fixed[0];
  *y = sized[0];
}
"""
HUNGRY = """__global__ void %s k(float *y, const volatile float *x) {
  float held[100];
#pragma unroll
  for (int i = 0; i < 100; ++i) held[i] = *x;
#pragma unroll
  for (int i = 0; i < 100; ++i) if (threadIdx.x == 0) *(volatile float *)y = held[99 - i];
}
"""


def run(folder, source, grid=1, block=1, **attributes):
    (folder / "k.cu").write_text(source)
    kernel = kernvet.cuda_kernel(folder / "k.cu", "k", ARGS, grid=grid, block=block, **attributes)
    return kernvet.run(kernel, {"x": [3.0]})["y"].item()


@pytest.mark.parametrize(("arch", "most"), [("sm_75", 64), ("sm_80", 163), ("sm_89", 99), ("sm_90a", 227)])
def test_shared_memory_is_the_targets(tmp_path, arch, most):
    assert run(tmp_path, SHARED, arch=arch, shared_bytes=(most - 1) * 1024) == 3
    with pytest.raises(kernvet.InputError, match=f"on {arch} has {most} KB"):
        run(tmp_path, SHARED, arch=arch, shared_bytes=(most - 1) * 1024 + 1)


@pytest.mark.parametrize(
    "copts", [["-arch=compute_80", "-code=sm_86"], ["-gencode", "arch=compute_80,code=[sm_80,sm_86,compute_80]"]]
)
def test_each_gpu_that_the_ptx_is_assembled_for_must_have_room(tmp_path, copts):
    assert run(tmp_path, SHARED, copts=copts, shared_bytes=98 * 1024) == 3
    with pytest.raises(kernvet.InputError, match="on sm_86 has 99 KB"):
        run(tmp_path, SHARED, copts=copts, shared_bytes=99 * 1024)


def test_static_shared_memory_is_limited_in_relocatable_code_too(tmp_path):
    source = SHARED.replace("256", "16384")
    assert run(tmp_path, source, arch="sm_90a", shared_bytes=4) == 3
    with pytest.raises(kernvet.InputError, match="65,536 bytes of static shared memory"):
        run(tmp_path, source, copts=["-rdc=true"], shared_bytes=4)


def test_a_block_must_fit_the_registers(tmp_path):
    assert run(tmp_path, HUNGRY % "", block=256) == run(tmp_path, HUNGRY % "__launch_bounds__(1024)", block=1024) == 3
    with pytest.raises(kernvet.InputError, match=r"1024 threads of \d+ registers"):
        run(tmp_path, HUNGRY % "", block=1024)


def test_a_grid_must_be_a_multiple_of_its_cluster(tmp_path):
    source = "__global__ void __cluster_dims__(1, 2, 1) k(float *y, const float *x) { *y = *x; }"
    assert run(tmp_path, source, grid=[3, 2], arch="sm_90") == 3
    with pytest.raises(kernvet.InputError, match=r"\[2, 3, 1\] is not a multiple of .* \[1, 2, 1\]"):
        run(tmp_path, source, grid=[2, 3], arch="sm_90")
