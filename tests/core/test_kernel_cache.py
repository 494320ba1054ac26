"""Compiled code is reused wherever the source lies, and never when it is stale or unsafe."""

import importlib
import os
import subprocess
import sys
import tempfile
import zipfile

import pytest

from clustering_spark.core import jit as jit_module
from clustering_spark.core.kernel_cache import cache_folder

CALLER = """
from clustering_spark.core.jit import jit
from shipped import (
    callee,
)

@jit
def outer(x):
    return callee.inner(x) + 1
"""
CALLEE = """
from clustering_spark.core.jit import jit_inline
from shipped.constants import FACTOR

@jit_inline
def inner(x):
    return FACTOR * x
"""


@pytest.fixture(autouse=True)
def homeless(tmp_path, monkeypatch):
    """No home folder, and a temporary folder of this test's own."""
    monkeypatch.setenv("HOME", str(tmp_path / "absent/home"))
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    cache_folder.cache_clear()
    yield
    cache_folder.cache_clear()


@pytest.fixture
def call(tmp_path, monkeypatch):
    """Import the kernel afresh from a new zip. Gives its result, and whether it was cached."""

    def call(x, factor=2):
        path = tempfile.mkdtemp() + "/code.zip"
        files = {"__init__": "", "caller": CALLER, "callee": CALLEE}
        with zipfile.ZipFile(path, "w") as archive:
            for name, source in {**files, "constants": f"FACTOR = {factor}"}.items():
                archive.writestr(f"shipped/{name}.py", source)
        monkeypatch.syspath_prepend(path)
        kernel = importlib.import_module("shipped.caller").outer
        result = kernel(x)
        for name in [name for name in sys.modules if name.partition(".")[0] == "shipped"]:
            del sys.modules[name]
        return result, bool(kernel.stats.cache_hits)

    return call


def test_code_from_a_zip_is_reused_at_another_path_for_each_type(call, tmp_path):
    assert [call(3), call(0.25)] == [(7, False), (1.5, False)]
    assert [call(0.25), call(3)] == [(1.5, True), (7, True)]
    assert cache_folder().parent == tmp_path and not (tmp_path / "absent").exists()


def test_a_change_two_imports_away_is_compiled(call):
    assert [call(3), call(3, factor=5)] == [(7, False), (16, False)]


def test_a_damaged_file_is_replaced(call):
    call(3)
    (file,) = cache_folder().iterdir()
    content = bytearray(file.read_bytes())
    content[len(content) // 4] ^= 1
    file.write_bytes(content)
    assert [call(3), call(3)] == [(7, False), (7, True)]


def test_a_folder_that_vanished_only_costs_time(call):
    cache_folder().rmdir()
    assert call(3) == (7, False)


@pytest.mark.parametrize("fault", ["open to others", "a link", "another user's"])
def test_a_folder_that_others_may_have_written_is_not_used(fault, call, tmp_path, monkeypatch):
    if fault == "another user's":
        stranger = os.getuid() + 1
        monkeypatch.setattr(os, "getuid", lambda: stranger)
    folder = tmp_path / f"clustering-spark-{os.getuid()}"
    if fault == "a link":
        folder.symlink_to(tempfile.mkdtemp())
    else:
        folder.mkdir()
        folder.chmod(0o777 if fault == "open to others" else 0o700)
    assert call(3) == (7, False)
    assert cache_folder() is None and not list(folder.iterdir())


def test_processes_with_other_hash_seeds_look_for_the_same_file():
    code = (
        "from clustering_spark.core.moments import _dense_moments as f; print(f._cache._identity)"
    )
    seeds = ({**os.environ, "PYTHONHASHSEED": seed} for seed in "123")
    assert len({subprocess.check_output([sys.executable, "-c", code], env=e) for e in seeds}) == 1


def test_kernels_compile_without_numbas_internals(monkeypatch):
    assert jit_module._if_known(_nrt=False, no_such_flag=True) == {"_nrt": False}
    assert type(jit_module.jit(_double)._cache).__name__ == "KernelCache"
    for name in ("numba.core.options", "clustering_spark.core.kernel_cache"):
        monkeypatch.setitem(sys.modules, name, None)
    kernel = jit_module.jit_tight(_double)
    monkeypatch.undo()
    assert kernel(4) == 8 and type(kernel._cache).__name__ != "KernelCache"


def _double(value):
    return 2 * value
