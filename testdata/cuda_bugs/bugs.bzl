"""Declares the three kernels of a case."""

load("//rules:defs.bzl", "cuda_kernel")

def cuda_bug(name, args, reference_launch, launch, fault, findings):
    """NAME_buggy must give `findings` and no others, and NAME_fixed must pass.

    Args:
      name: the folder that holds kernels.cu.
      args: of all three kernels.
      reference_launch: the grid and block of `reference`.
      launch: the grid and block of `buggy` and `fixed`.
      fault: what is wrong with `buggy`.
      findings: keys of `known_findings`.
    """
    common = {"args": args, "src": name + "/kernels.cu", "skip": {"layout": "these cases are about faults"}}
    cuda_kernel(
        name = name + "_reference",
        entry = "reference",
        grid = reference_launch[0],
        block = reference_launch[1],
        tags = ["manual"],
        **common
    )
    common |= {"block": launch[1], "grid": launch[0], "reference": name + "_reference"}
    cuda_kernel(name = name + "_buggy", entry = "buggy", known_findings = {key: fault for key in findings}, **common)
    cuda_kernel(name = name + "_fixed", entry = "fixed", **common)
