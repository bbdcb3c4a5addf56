import pytest

A, B = "//a:k.equiv", "//b:m.fuzz_x86"


def affected(repository, *flags):
    status, printed = repository.presubmit("--list", *flags)
    assert status == 0, printed
    return printed.split()


@pytest.mark.parametrize(
    ("file", "tests"),
    [
        ("README.md", []),
        ("a/notes.md", []),
        ("../MODULE.bazel", []),
        ("a/k é.cu", [A]),
        ("a/BUILD.bazel", [A]),
        ("common/deep.bzl", [A]),
        ("b/make.py", [B]),
        ("b/dump/new.txt", [B]),
        ("b/inner/BUILD", [B]),
        ("common/h.h", [A, B]),
        *((name, [A, B]) for name in ["MODULE.bazel", ".bazelrc", "pins.bzl", "a/lock.txt", "vendor/x.cu"]),
        ("common/exported.txt", [A, B]),
    ],
)
def test_a_committed_change(repository, file, tests):
    repository.write(file)
    repository.commit()
    assert affected(repository) == tests


@pytest.mark.parametrize(("file", "tests"), [("b/gone.hlo", [B]), ("a/notes.md", []), ("a/k é.cu", [A])])
def test_a_file_that_moved_away(repository, file, tests):
    repository.git("mv", file, "elsewhere")
    assert affected(repository) == tests


def test_other_files_can_be_said_to_affect_everything(repository):
    repository.write("README.md")
    assert affected(repository, "--everything-on=*.md") == [A, B]


def test_a_branch_is_compared_with_where_it_left_main(repository):
    repository.git("branch", "work")
    repository.write("b/make.py")
    repository.commit()
    repository.git("checkout", "work")
    for file in ("a/k é.cu", "README.md"):
        repository.write(file)
        repository.commit()
    assert affected(repository) == affected(repository, "--base=main") == [A]
    assert affected(repository, "--base=HEAD~1") == []


@pytest.mark.parametrize("flags", [[], ["--base=nowhere"], ["--base=--all"], ["--base=HEAD", "--seconds=0"]])
def test_bad_input_is_refused(repository, flags):
    status, printed = repository.presubmit(*flags)
    assert status == 2 and printed.startswith("error: --")
