"""The user's own Triton on the virtual GPU. Its wrappers, its compiler and its autotuner all run as they are."""


def install() -> None:
    """Right after `import triton`. Until then none of these modules can be imported."""
    from kernvet.virtual_gpu.triton import autotuner, background, compiling, driver

    for part in (compiling, background, driver, autotuner):
        part.install()
