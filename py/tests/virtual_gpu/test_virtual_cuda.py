"""CUDA programs on the virtual GPU. Each is built and run once, and the tests look at what it printed."""

import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from kernvet.frontends import cuda_toolkit
from kernvet.virtual_gpu.cuda import nvcc, splitting, toolkit
from kernvet.virtual_gpu.settings import Settings
from support.virtual import execute, python, write

PROGRAMS = Path(__file__).parents[3] / "testdata" / "virtual_cuda"


class Run(NamedTuple):
    status: int
    report: dict
    printed: str
    folder: Path


def run(factory, command, *flags):
    folder = factory.mktemp("cuda") / "a project"
    shutil.copytree(PROGRAMS, folder, copy_function=shutil.copyfile)
    for each in (folder, *folder.glob("*/")):
        each.chmod(0o755)
    return Run(*execute(folder, "sh", "-c", command, flags=flags), folder)


def scenarios(name):
    return re.findall(r"RUN\((\w+)\)", (PROGRAMS / name).read_text())


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    return run(tmp_path_factory, "nvcc runtime.cu -o runtime && ./runtime")


@pytest.fixture(scope="module")
def bugs(tmp_path_factory):
    return run(tmp_path_factory, "nvcc -O2 -cudart shared bugs.cu -lcublas -o bugs && ./bugs")


@pytest.mark.parametrize("scenario", scenarios("runtime.cu"))
def test_the_runtime(runtime, scenario):
    assert f"ok {scenario}\n" in runtime.printed, runtime.printed


def test_a_correct_program_has_no_finding(runtime):
    assert (runtime.status, runtime.report["findings"]) == (0, [])


def test_a_kernel_prints_in_order_with_the_host(runtime):
    lines = [f"hi {thread}|7   | 1.50|1099511627776|0xff|z|%\n" for thread in (0, -1)]
    assert f"ok built_graph\n{''.join(lines)}ok printing\n" in runtime.printed


EXPECTED = [
    (*match.groups(), number)
    for number, line in enumerate((PROGRAMS / "bugs.cu").read_text().splitlines(), 1)
    if (match := re.search(r";  // (\S+) (\w+) (\w+)$", line))
]


@pytest.mark.parametrize(("case", "kind", "role", "line"), EXPECTED)
def test_a_finding_shows_its_lines(bugs, case, kind, role, line):
    (finding,) = (each for each in bugs.report["findings"] if (each["case"], each["kind"]) == (case, kind))
    assert (role, "bugs.cu", line) in [(site["role"], site["file"], site["line"]) for site in finding["sites"]]


def test_there_is_no_other_finding_and_errors_come_back(bugs):
    assert bugs.status == 1
    assert {(each["case"], each["kind"]) for each in bugs.report["findings"]} == {each[:2] for each in EXPECTED}
    assert re.findall(r"^ok (\w+)", bugs.printed, re.M) == scenarios("bugs.cu"), bugs.printed


def test_a_grid_barrier_without_a_cooperative_launch_is_replayed(bugs):
    (finding,) = (each for each in bugs.report["findings"] if each["case"] == "waits_for_grid")
    done = python(bugs.folder, "-m", "kernvet", "replay", finding["reproducer"])
    assert done.returncode == 1 and "crash" in done.stdout


def test_a_program_that_is_run_by_itself_says_how_to_run_it(runtime):
    done = subprocess.run([runtime.folder / "runtime"], env={}, capture_output=True, text=True)
    assert done.returncode == 2 and "Run it under `kernvet exec`" in done.stderr


def test_code_for_a_newer_gpu_fails_to_launch(tmp_path):
    write(tmp_path, {"a.cu": "__global__ void k() {}\nint main() { k<<<1, 1>>>(); }"})
    status, report, _ = execute(tmp_path, "sh", "-c", "nvcc -arch=sm_90 a.cu && ./a.out")
    assert status == 1 and "it was built for sm_90, and the GPU is sm_80" in report["findings"][0]["message"]


@pytest.mark.parametrize(
    ("source", "options", "arch"),
    [
        ("blas.cu", "-lcublas -lcublasLt", "sm_80"),
        ("images.cu", "-lnvrtc -lcuda --default-stream per-thread", "sm_80"),
        ("tensor_map.cu", "", "sm_90"),
    ],
)
def test_libraries_and_opaque_objects(tmp_path_factory, source, options, arch):
    if "nvrtc" in options and not cuda_toolkit.installed("nvidia/cu13/include/nvrtc.h"):
        pytest.skip("NVRTC is not installed")
    done = run(tmp_path_factory, f"nvcc {source} {options} && ./a.out", "--arch", arch)
    passed = re.findall(r"^ok (\w+)", done.printed, re.M)
    assert (done.status, passed) == (0, scenarios(source)), (done.printed, done.report)


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_make_the_driver_and_a_call_that_is_not_modelled(tmp_path_factory):
    done = run(tmp_path_factory, "make -C driver test")
    assert "ok modules\nok linking\nok not_modelled\n" in done.printed, done.printed
    assert done.status == 3 and "the call cuIpcGetMemHandle is not modelled" in str(done.report)


@pytest.mark.skipif(not (shutil.which("cmake") and shutil.which("make")), reason="cmake or make is not installed")
def test_cmake_and_separate_compilation(tmp_path_factory):
    done = run(tmp_path_factory, "cmake -S separate -B build && cmake --build build && build/separate")
    assert done.status == 0 and "adding 2\ncounted 42\n" in done.printed, done.printed


def test_the_toolkit_is_made_once_in_a_folder_with_spaces(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "a cache"))
    variables = toolkit.environment(Settings(capability=90))
    assert toolkit.environment(Settings(capability=90)) == variables
    assert len(list((tmp_path / "a cache/kernvet/cuda").iterdir())) == 1
    write(tmp_path, {"a.cu": "__global__ void k() {}"})
    subprocess.run([variables["CUDACXX"], "-ptx", "a.cu"], cwd=tmp_path, check=True)
    assert ".target sm_90" in (tmp_path / "a.ptx").read_text()


def test_there_is_no_toolkit_without_nvcc(monkeypatch):
    monkeypatch.setattr("sys.path", [])
    assert toolkit.environment(Settings()) == {}


@pytest.mark.parametrize(
    ("arguments", "capability", "target"),
    [
        ("", 86, "86"),
        ("-arch=native", 90, "90"),
        ("-arch sm_60", 80, "75"),
        ("-gencode=arch=compute_75,code=sm_75 -gencode arch=compute_80,code=sm_80 -arch=sm_90", 89, "80"),
        ("--generate-code=arch=compute_90a,code=[compute_90a,sm_90a] -arch=sm_90", 90, "90a"),
        ("-arch=sm_90a -arch=sm_80", 100, "80"),
        ("-arch=sm_100 -arch=sm_90 -code=sm_90", 80, "90"),
    ],
)
def test_nvcc_builds_for_the_one_target_that_the_driver_would_choose(arguments, capability, target):
    words = nvcc.rewritten([*arguments.split(), "-G", "-Xcompiler", "-G", "a.cu"], capability)
    assert words[0] == f"-arch=compute_{target}" and words[4:] == ["-Xcompiler", "-G", "a.cu"]


def test_kernels_are_taken_apart_unless_one_is_pointed_to():
    first = ".visible .entry a()\n{\n{\n.shared .u32 inline;\n}\nret;\n}\n"
    second, start = ".entry b()\n{\nret;\n}\n", ".version 9.0\n// .globl a\n"
    assert splitting.split(start + first + second) == (start, {"a": first, "b": second})
    whole = f"{start}{first}{second}.global .u64 pointer = b;\n"
    assert splitting.split(whole) == (whole, {})


def test_a_cluster_is_declared_or_given_at_the_launch(tmp_path_factory):
    done = run(tmp_path_factory, "nvcc -arch=sm_90 clusters.cu -o clusters && ./clusters", "--arch", "sm_90")
    for line in ("declared: cudaSuccess 1 0 3 2", "given: cudaSuccess 3 2 1 0", "given: cudaErrorInvalidClusterSize"):
        assert line in done.printed, done.printed
    (finding,) = done.report["findings"]
    assert "may already have exited" in finding["message"]
