"""Folders to search for headers and Python modules."""

def _normalized(path):
    parts = []
    for part in path.split("/"):
        if part == ".." and parts and parts[-1] != "..":
            parts.pop()
        elif part not in ("", "."):
            parts.append(part)
    return "/".join(parts) or "."

def _unique(paths):
    return {_normalized(path): True for path in paths}.keys()

def _runfiles_root(label):
    return "../" + label.workspace_name if label.workspace_name else "."

def in_runfiles(path):
    """A folder of the execution root as a test sees it, where generated files lie beside the checked-in ones."""
    parts = path.split("/")
    parts = parts[3:] if parts[0] == "bazel-out" else parts
    return "/".join([".."] + parts[1:] if parts[:1] == ["external"] else parts) or "."

def search_path(ctx, folders, of_libraries, files):
    """As a test sees them: the package's `folders`, its libraries', then the roots of `files`, as in Bazel's own rules."""
    return _unique(
        [_runfiles_root(ctx.label) + "/" + ctx.label.package + "/" + folder for folder in folders] +
        of_libraries +
        [_runfiles_root(file.owner) for file in files] +
        ["".join(file.short_path.partition("/site-packages/")[:2]) for file in files if "/site-packages/" in file.short_path],
    )

def action_search_path(ctx, folders, files):
    """The same as an action sees them, where generated files lie apart.

    Args:
      ctx: the rule's context.
      folders: relative to the package.
      files: the headers.

    Returns:
      The folders that hold one of `files`.
    """
    inside = [ctx.label.workspace_root + "/" + ctx.label.package + "/" + folder for folder in folders + ["."]]
    inside += [file.owner.workspace_root for file in files]
    return holding([root + "/" + path for path in inside for root in (".", ctx.bin_dir.path)], files)

def holding(folders, files):
    """Only these exist in a sandbox."""
    return [path for path in _unique(folders) if path == "." or any([file.path.startswith(path + "/") for file in files])]
