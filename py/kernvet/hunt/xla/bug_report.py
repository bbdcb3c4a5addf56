"""A draft for XLA's tracker. A person reads it, and decides whether to send it."""

import re
import shlex

from kernvet.frontends.jax import worker as jax_worker
from kernvet.report import findings
from kernvet.spec.proto.hunt_pb2 import Lead


def draft(lead: Lead) -> str:
    isolation = lead.isolation
    culprit = f"the pass `{isolation.faulty_pass}`" if isolation.faulty_pass else "its generated or library code"
    symptom = "crashes" if lead.kind == "crash" else f"gives a wrong result from {culprit}"
    workaround = f"XLA_FLAGS={shlex.quote(lead.workaround)} python reproduce.py  # passes"
    paragraphs = [
        f"# XLA:CPU {symptom} ({lead.cause})",
        f"Seen with {jax_worker.versions()}.",
        _fenced("\n".join(findings.body(lead.finding))),
        "## The module",
        _fenced(isolation.small_module),
        "## To reproduce",
        "Attach `reproduce.py`, `small.hlo`, `small.json` and `small.npz` from this folder. They need only jax.",
        _fenced("\n".join(["python reproduce.py  # fails", *([workaround] if lead.workaround else [])])),
        *([] if lead.workaround else ["No flag was found that avoids it."]),
        "## How it was confirmed",
        "\n".join(f"- {line}" for line in lead.evidence),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}\n{text.strip()}\n{fence}"
