"""Stands in for XLA's source in tests: building it prints the flags under which the installed XLA is run."""

PASSES = ["algsimp", "fusion"]
DISABLED = []

print(f"--xla_disable_hlo_passes={','.join(DISABLED)}")
