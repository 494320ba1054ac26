"""Compiled kernels on disk, under names that follow from all that went into them.

numba's own cache does not serve a cluster. It fails in a zip and without a writable home, and it
goes by the source's path, which is new in every application. It also misses a change to a kernel
called from another file, and two workers that compile at once can mix up its index.
"""

import hashlib
import os
import pickle
import re
import stat
import sys
import tempfile
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize

_DIGEST_BYTES = 32


def attach_cache(kernel: Any, function: Callable[..., Any], flags: dict[str, Any]) -> None:
    kernel._cache = KernelCache(function, flags)


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """One kernel's files. A cache that fails in any way only costs a compilation."""

    def __init__(self, function: Callable[..., Any], flags: dict[str, Any]) -> None:
        self._name = function.__name__
        # Read now: by the first call, an upgrade may have replaced the files.
        sources = _sources(function.__module__)
        captured = [cell.cell_contents for cell in function.__closure__ or ()]
        versions = [sys.version_info[:2], numba.__version__, llvmlite.__version__, np.__version__]
        where = [function.__module__, function.__qualname__, function.__code__.co_firstlineno]
        # A set's order differs from one process to the next.
        settled = {key: sorted(v) if isinstance(v, set) else v for key, v in flags.items()}
        described = repr([where, versions, settled, numba.config.BOUNDSCHECK, sources]).encode()
        self._identity = _digest(described, serialize.dumps(captured))

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(Exception):
            context.refresh()
            if (path := self._path(signature, context)) and path.exists():
                content = path.read_bytes()
                checksum, payload = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
                # Damaged machine code would crash the process, not raise.
                if checksum == _digest(path.name.encode(), payload):
                    return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(AttributeError, TypeError, OSError):
            path = self._path(signature, compiled.target_context)
            if path is None or compiled.library.has_dynamic_globals:
                return
            payload = serialize.dumps(compiled._reduce())
            scratch = path.with_name(uuid.uuid4().hex)
            try:
                scratch.write_bytes(_digest(path.name.encode(), payload) + payload)
                scratch.replace(path)
            finally:
                scratch.unlink(missing_ok=True)

    def _path(self, signature: Any, context: Any) -> Path | None:
        # The magic tuple names the processor and its instruction sets.
        variant = repr([[str(kind) for kind in signature], context.codegen().magic_tuple()])
        name = f"{self._name}-{_digest(self._identity, variant.encode()).hex()[:32]}"
        return folder / name if (folder := cache_folder()) else None


@cache
def cache_folder() -> Path | None:
    """The first of the usual places that only this user can write to, since its files are run."""
    user = os.getuid() if hasattr(os, "getuid") else 0
    places: list[Callable[[], str | Path]] = [
        lambda: os.environ["NUMBA_CACHE_DIR"],
        lambda: os.environ["XDG_CACHE_HOME"],
        lambda: Path.home() / ".cache",
        tempfile.gettempdir,
    ]
    for place in places:
        with suppress(KeyError, RuntimeError, OSError):
            folder = Path(place(), f"clustering-spark-{user}")
            if folder.is_absolute():
                folder.parent.mkdir(exist_ok=True)
                folder.mkdir(mode=0o700, exist_ok=True)
                if _is_private(folder.lstat(), user) and os.access(folder, os.W_OK):
                    return folder
    return None


def _is_private(found: os.stat_result, user: int) -> bool:
    is_closed = os.name == "nt" or not found.st_mode & 0o077
    return stat.S_ISDIR(found.st_mode) and found.st_uid == user and is_closed


def _sources(name: str) -> dict[str, bytes]:
    """Digests of a module and of all that it imports from its package: kernels and constants."""
    package = re.escape(name.partition(".")[0])
    imports = re.compile(rf"^ *from ({package}[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
    found: dict[str, bytes] = {}
    waiting = [name]
    while waiting:
        module: Any = sys.modules.get(name := waiting.pop())
        if module and name not in found:
            source = module.__loader__.get_data(module.__file__)
            found[name] = _digest(source)
            for parent, members in imports.findall(source.decode()):
                waiting += [parent, *(f"{parent}.{word}" for word in re.findall(r"\w+", members))]
    return found


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(parts)).digest()
