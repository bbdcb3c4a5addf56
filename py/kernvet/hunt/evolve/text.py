"""The report of `kernvet evolve` as text."""

from kernvet.report import findings
from kernvet.spec.proto.hunt_pb2 import Evolution
from kernvet.support.text import abridged, counted, printable, shown

_MOST_REJECTIONS = 5


def render(run: Evolution) -> str:
    tried = [(number, each) for number, each in enumerate(run.candidates) if number and each.is_judged]
    rejected = [(number, each) for number, each in tried if each.rejection]
    facts = f"{counted(len(tried), 'candidate')}, {len(rejected)} rejected; {counted(run.tokens, 'token')}"
    lines = [line for finding in run.findings for line in findings.body(finding)]
    lines += [
        f"candidate {number} rejected: {abridged(each.rejection, 140)}" for number, each in rejected[-_MOST_REJECTIONS:]
    ]
    if run.files:
        held_out = run.held_out
        lines.append(
            f"the winner is candidate {run.winner}" if run.winner else "no candidate beat the first policy, which stays"
        )
        lines.append("reward on the held-out workload (1 - cost / the cost of the compiler's order):")
        lines.append(f"  {held_out.start:+8.3%}  the first policy, tuned")
        lines += [f"  {held_out.winner:+8.3%}  the winner"] if run.winner else []
        if held_out.HasField("within_functions"):
            lines.append(f"  {held_out.within_functions:+8.3%}  the same, with crossing functions turned off")
        lines += [*held_out.layout.summary, f"saved: {', '.join(map(shown, run.files))}"]
        lines += ["a model wrote it: read the diff before you use it outside the sandbox"] if run.winner else []
    heading = f"{run.verdict.upper()} evolve {run.subject}  ({facts})"
    return printable("\n  ".join([heading, *lines, *run.notes]))
