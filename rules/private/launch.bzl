"""Shell text that starts Python in a runtime, for actions, tests and programs alike."""

load(":runtime.bzl", "RuntimeInfo")

def quote(text):
    return "'" + text.replace("'", "'\\''") + "'"

def _in_action(location):
    return '"$PWD"/' + quote(location.path)

def _in_runfiles(location):
    if location.path.startswith("external/"):
        return '"$external"/' + quote(location.path.removeprefix("external/"))
    return '"$PWD"/' + quote(location.short_path)

def _setup(runtime, absolute):
    return [
        "set -euo pipefail",
        "unset PYTHONHOME",
        "export PYTHONNOUSERSITE=1 PYTHONDONTWRITEBYTECODE=1 PYTHONHASHSEED=0 PYTHONUTF8=1",
        # Bazel runs a process on each core already, and idle BLAS threads spin.
        "export OPENBLAS_NUM_THREADS=${OPENBLAS_NUM_THREADS:-1}",
        # Loops compiled for a level of x86 serve every machine that shares a cache; those for one model do not.
        "if grep -qsm1 -w avx2 /proc/cpuinfo; then export NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=; fi",
        "export PYTHONPATH=" + ":".join([absolute(entry) for entry in runtime.python_path]),
        "python=" + absolute(runtime.interpreter),
    ] + ["export %s=%s" % (name, absolute(location)) for name, location in runtime.variables.items()] + [
        "export {0}=${{{0}:+${0}:}}{1}".format(name, absolute(location))
        for name, location in runtime.search_paths
    ]

def python_command(arguments):
    """-P keeps the working directory off the import path, where a package named `jax` would hide the real one."""
    return '"$python" -P ' + " ".join([quote(argument) for argument in arguments])

def run_in(ctx, runtime, commands, inputs = depset(), **action):
    """Declares an action that runs shell commands, with `$python` and the runtime's variables set."""
    ctx.actions.run_shell(
        command = "\n".join(_setup(runtime, _in_action) + commands),
        inputs = depset(transitive = [inputs, runtime.files]),
        use_default_shell_env = True,
        **action
    )

def launcher(ctx, runtime, command, files):
    """Writes the executable of a test or program.

    Args:
      ctx: the rule's context.
      runtime: RuntimeInfo.
      command: shell text, to which the caller's arguments are added. `$runfiles` is the workspace's folder there.
      files: depset of what else it reads.

    Returns:
      DefaultInfo.
    """
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.write(script, is_executable = True, content = "\n".join(
        [
            "#!/usr/bin/env bash",
            "printf -v KERNVET_STARTED '%(%s)T' -1; export KERNVET_STARTED",
            # Bazel 7 sends a source folder to a remote worker at its place in the execution root, not in the runfiles.
            "external=${PWD%/*}",
            "[[ -e %s ]] || external=${PWD%%/bazel-out/*}/external" % _in_runfiles(runtime.interpreter),
        ] + _setup(runtime, _in_runfiles) + [
            "runfiles=$PWD",
            command + ' "$@"',
            "",
        ],
    ))
    return DefaultInfo(
        executable = script,
        runfiles = ctx.runfiles(transitive_files = depset(transitive = [files, runtime.files])),
    )

def files_of(targets):
    """The files that targets build, and those that they need when run."""
    return depset(transitive = [
        files
        for target in targets
        for files in (target[DefaultInfo].files, target[DefaultInfo].default_runfiles.files)
    ])

def runtimes_attribute(**attributes):
    return attr.label_list(providers = [RuntimeInfo], **attributes)
