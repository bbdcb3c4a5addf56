"""Really runs a program: in the PTX executor, through XLA, as native code, or on a GPU or TPU."""

from kernvet.executors.devices.access import on
from kernvet.executors.dispatch import OTHER_ORDER, UNCHECKED, execute, time_on_gpu, variants

__all__ = ["OTHER_ORDER", "UNCHECKED", "execute", "on", "time_on_gpu", "variants"]
