"""The device that a worker compiles for, which may be only a description. Only a worker imports this."""

import os
from functools import cache
from typing import Any

import jax
from jax.experimental import topologies
from jax.interpreters import mlir
from jaxlib import xla_client
from jaxlib.mlir import ir

from kernvet.executors import targets
from kernvet.executors.devices.a100 import A100
from kernvet.support.errors import NoDevice
from kernvet.support.text import abridged

_TPU_TOPOLOGY = "v5e:2x2"
_EXTRAS = {"gpu": "cuda13", "tpu": "tpu"}


def _target() -> targets.Target:
    return targets.BY_NAME[os.environ.get(targets.TARGET_VARIABLE) or "x86"]


def compiler() -> str:
    return _target().compiler


def is_cpu() -> bool:
    return _target() is targets.X86


@cache
def _device() -> Any:
    target = _target()
    try:
        if not target.is_absent:
            return jax.devices()[0]
        if target.device == "tpu":
            return topologies.get_topology_desc(_TPU_TOPOLOGY, "tpu").devices[0]
        return topologies.get_topology_desc("a100", "cuda", target_config=A100, topology="1x1x1").devices[0]
    # With no plugin at all, JAX asserts.
    except (RuntimeError, AssertionError) as error:
        if is_cpu():
            raise
        remedy = f"Run `pip install 'jax[{_EXTRAS[target.device]}]=={jax.__version__}'`"
        remedy += "." if target.is_absent else ", and check the device's driver."
        why = abridged(str(error) or "JAX has no plugin for it", 300)
        raise NoDevice(f"{target.compiler} cannot start: {why}", remedy=remedy) from None


def description() -> str:
    device = _device()
    return f"{device.device_kind}, jax {jax.__version__}, {' '.join(device.client.platform_version.split())}"


def compile_stablehlo(stablehlo: bytes, options: Any) -> Any:
    device = _device()
    devices = xla_client.DeviceList((device,))
    if not _target().is_absent:
        return device.client.compile_and_load(stablehlo, devices, options)
    with mlir.make_ir_context():
        return device.client.compile(ir.Module.parse(stablehlo), devices, options)
