"""Where whatever a model wrote is run: no network, no secrets, one writable folder, and limits."""

from kernvet.hunt.sandbox.confinement import Confinement, choose_confinement
from kernvet.hunt.sandbox.process import Sandbox, Stopped

__all__ = ["Confinement", "Sandbox", "Stopped", "choose_confinement"]
