"""A launch's cluster is written into its kernel, so that everything after it needs only the module."""

import re
from functools import lru_cache

from kernvet.ptx.parse.parser import parse
from kernvet.ptx.parse.syntax import Module
from kernvet.ptx.simt.clusters import CLUSTER_DIRECTIVE, cluster_of
from kernvet.support.errors import InputError


@lru_cache(maxsize=64)
def in_clusters(module: Module, entry: str, cluster: tuple[int, ...] | None) -> Module:
    """The module, with a kernel that asks for the clusters that its launch has. Lines keep their numbers."""
    function = module.functions.get(entry)
    if (
        cluster is None
        or function is None
        or (CLUSTER_DIRECTIVE in function.directives and cluster == cluster_of(function))
    ):
        return module
    if CLUSTER_DIRECTIVE in function.directives:
        message = f"the kernel requires a cluster of {list(cluster_of(function))}"
        raise InputError(message, str(function.place), "Leave out `cluster`.")
    head = re.compile(rf"\.entry\s+{re.escape(entry)}\b[^{{;]*(?:\.pragma[^;]*;[^{{;]*)*(?=\{{)")
    directive = f".{CLUSTER_DIRECTIVE} {', '.join(map(str, cluster))} "
    return parse(head.sub(lambda found: found[0] + directive, module.text, count=1), module.path)
