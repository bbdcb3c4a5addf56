"""How time is shared out.

A check is given one `Deadline`, which is handed down. Each stage takes its part with `deadline.allot(STAGE)`, and
what it leaves unused goes to the stages after it. How long a kernel may run before it counts as endless is no part
of this: each executor decides that.
"""

import math
from typing import NamedTuple


class Allowance(NamedTuple):
    """A share of the time that is left, but no more than so many seconds."""

    share: float = 1.0
    seconds: float = math.inf


def one_of(count: int) -> Allowance:
    """Cases differ in cost and most leave their time unused, so each may take up to three even shares."""
    return Allowance(3 / (count + 2))


# The whole, in seconds, unless the user gives it.
CHECK_SECONDS = 300.0
VIRTUAL_TEST_SECONDS = 60.0
GENERATING_SECONDS = 60.0
PROGRAM_LAYOUT_SECONDS = 3600.0

# Proofs.
FIRST_RUNS = Allowance(0.25)
PROVING = Allowance(0.8)
BOUNDING_LOOPS = Allowance(0.5)
DIAGRAMS = Allowance(0.6)
SOLVER_QUERY = Allowance(0.25, seconds=10)
PROVING_OPTIMISED_HLO = Allowance(0.7)
PROVING_EMITTED_PTX = Allowance(0.5, seconds=30)
# A finding stands without its explanation or its source line.
EXPLAINING = Allowance(0.5, seconds=20)

# A user's graph on XLA.
PROMISES = Allowance(0.25)
WHOLE_MODULE = Allowance(0.6)
FUSIONS = Allowance(0.95)
ISOLATING = Allowance(0.85)
SHRINKING_A_MODULE = Allowance(0.8)

# Generated programs. Batches are learnt from in order, so one on which XLA hangs would hold up the whole campaign.
CORPUS = Allowance(0.5)
SCREENING_A_BATCH = Allowance(seconds=40)
CONFIRMING = Allowance(seconds=30)
TRACING = Allowance(seconds=180)
REPORTING = Allowance(0.1, seconds=1)

# On the virtual GPU, for the configs of one autotuning that come after its winner.
OTHER_CONFIGS = Allowance(0.1)
COMPILING_A_CONFIG = Allowance(0.5)

# Layout.
TIMING = Allowance(0.25, seconds=30)

# The hunt and the evolution of policies. What a search leaves is for verifying what it found.
SEARCHING = Allowance(0.75)
SEARCHING_A_MODULE = Allowance(0.75, seconds=90)
REPLAYING = Allowance(0.5)
KEPT_FOR_VERIFYING = Allowance(0.25, seconds=120)

# One call of an outside program or a library, which may hang. Compiling is not charged to a check's deadline.
TOOL_SECONDS = 120.0
TRITON_SECONDS = 180.0
SLOW_TOOL_SECONDS = 600.0

# How long work may overrun its deadline before it is ended from outside.
CHECK_GRACE_SECONDS = 5.0
LOOP_GRACE_SECONDS = 15.0
CHILD_GRACE_SECONDS = 30.0
