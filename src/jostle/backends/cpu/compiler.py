"""Finds a C++ compiler, the system's or the `compiler` extra's, and builds libraries with it."""

import contextlib
import ctypes
import functools
import hashlib
import importlib.util
import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jostle.backends.cache import CompilationError, load_cached_binary, run_in_cache
from jostle.model.errors import DeviceError

# No -ffast-math: the kernels rely on NaN failing comparisons.
_FLAGS = "-std=c++17 -O2 -fPIC -shared -pthread -ffp-contract=fast -fno-math-errno"
_FLAGS += " -fno-trapping-math -fno-strict-aliasing -fno-exceptions -Wno-psabi"
# name: (bytes in a vector, the macros that show it)
_INSTRUCTIONS = {
    "avx512": (64, ("__AVX512F__", "__AVX512DQ__")),
    "avx2": (32, ("__AVX2__", "__FMA__")),
    "portable": (16, ()),
}
# Reading these is two thirds of the time that GCC takes over a kernel, so it precompiles them.
_SYSTEM_HEADERS = """#include <math.h>
#include <string.h>
#include <utility>
#ifdef __AVX2__
#include <immintrin.h>
#endif
"""
# The first with __builtin_convertvector.
_OLDEST_GCC = 9
# Building this tries the vector extensions, the C++ headers, the assembler and the linker.
_PROBE_SOURCE = """#include <atomic>
typedef int Ints __attribute__((vector_size(64)));
typedef float Floats __attribute__((vector_size(64)));
extern "C" void convert(const Ints* in, Floats* out) {
  if constexpr (true) *out = __builtin_convertvector(*in, Floats);
}
"""
_EXTRA = "ziglang"  # the package that the `compiler` extra installs


@dataclass(frozen=True)
class Compiler:
    """A working compiler, and what it can do for this processor."""

    command: tuple[str, ...]
    version: str
    instructions: str
    is_gcc: bool
    fingerprint: str  # of its predefined macros, which name every processor feature in use

    @property
    def vector_bytes(self) -> int:
        """The width of a SIMD register."""
        return _INSTRUCTIONS[self.instructions][0]

    def load(
        self, name: str, source: str, flags: list[str], *, precompile: bool = True
    ) -> ctypes.CDLL:
        """Build `source`, unless it is cached, and load it."""

        def build(source_file: Path, output: Path) -> None:
            has_header = precompile and self.is_gcc
            include = self._include_precompiled(source_file.parent) if has_header else []
            self._build([*flags, *include], source_file, output)

        return load_cached_binary(name, source, self._recipe(flags), build, _load_library)

    def _include_precompiled(self, scratch: Path) -> list[str]:
        """Return flags for the system headers. GCC reads their text if the binary does not suit."""
        header = scratch / "system.h"
        header.write_text(_SYSTEM_HEADERS)
        with contextlib.suppress(OSError, DeviceError):
            header.with_suffix(".h.gch").symlink_to(_precompile_headers(self, scratch.parent))
        return ["-include", str(header)]

    def _recipe(self, flags: list[str]) -> str:
        return (
            f"{[*self.command, *_FLAGS.split(), *flags]} {self.fingerprint} {platform.libc_ver()}"
        )

    def _build(self, flags: list[str], source_file: Path, output: Path) -> None:
        command = [*self.command, *_FLAGS.split(), *flags, str(source_file)]
        steps = [command]
        if _is_zig(self.command):
            # To link as C++, Zig would first build all of libc++, of which kernels use nothing.
            compiled = str(output.with_suffix(".o"))
            steps = [[*command, "-g0", "-c", "-o", compiled]]
            steps.append([self.command[0], "cc", "-O2", "-shared", "-s", compiled])
        steps[-1] += ["-o", str(output)]
        for step in steps:
            if (done := _run_compiler(step, output.parent.parent, output.parent)).returncode:
                raise CompilationError(
                    f"{self.version} could not compile {source_file.stem}:\n{done.stderr[:4000]}",
                    "Choose another compiler with CXX.",
                )


def _load_library(path: Path) -> ctypes.CDLL:
    return ctypes.CDLL(str(path))


@functools.cache
def _precompile_headers(compiler: Compiler, _cache: Path) -> Path:
    flags = ["-c", "-x", "c++-header"]
    build, recipe = functools.partial(compiler._build, flags), compiler._recipe(flags)
    return load_cached_binary("headers", _SYSTEM_HEADERS, recipe, build, Path.resolve)


def find_compiler() -> Compiler:
    """Return $CXX, or else the first that works of c++, g++, clang++ and the `compiler` extra's.

    CXX=ziglang names the extra's. $JOSTLE_SIMD may ask for narrower vectors than the processor has:
    avx2 or portable.
    """
    chosen = shlex.split(os.environ.get("CXX", ""))
    faults = []
    for name, *options in [chosen] if chosen else [["c++"], ["g++"], ["clang++"], [_EXTRA]]:
        if command := _locate(name):
            try:
                return _probe((*command, *options), os.environ.get("JOSTLE_SIMD") or None)
            except _UnfitError as fault:
                faults.append(str(fault))
    absent = (
        f"CXX names {chosen[0]}, which is not there." if chosen else "There is no C++ compiler."
    )
    cause = faults[0] if faults else f"{absent} Jostle needs one to run on the CPU."
    raise DeviceError(cause, _install_hint())


class _UnfitError(Exception):
    """A compiler is there, but is broken or too old."""


def _locate(name: str) -> tuple[str, ...]:
    if name != _EXTRA:
        return (path,) if (path := shutil.which(name)) else ()
    package = importlib.util.find_spec(_EXTRA)
    return (str(Path(package.origin).with_name("zig")), "c++") if package and package.origin else ()


def _install_hint() -> str:
    if platform.system() == "Darwin":
        system = "xcode-select --install"
    else:
        system = "sudo dnf install clang" if shutil.which("dnf") else "sudo apt install g++"
    return (
        "In Jostle's directory, run: pip install '.[compiler]' "
        f"(or install a compiler: {system}; or name one in CXX)."
    )


def _is_zig(command: Sequence[str]) -> bool:
    return Path(command[0]).name == "zig"


@functools.cache
def _probe(command: tuple[str, ...], requested: str | None) -> Compiler:
    on_x86 = platform.machine().lower() in ("x86_64", "amd64")
    for native in (["-march=native" if on_x86 else "-mcpu=native"], []):
        macros = _query_compiler([*command, *native, "-std=c++17", "-dM", "-E", "-x", "c++", "-"])
        if macros.returncode == 0:
            break
    else:
        raise _UnfitError(f"{command[0]} does not work as a C++17 compiler: {macros.stderr[:500]}")
    gcc_major = re.search(r"^#define __GNUC__ (\d+)$", macros.stdout, re.MULTILINE)
    is_gcc = gcc_major is not None and "__clang__" not in macros.stdout
    if is_gcc and gcc_major and int(gcc_major[1]) < _OLDEST_GCC:
        raise _UnfitError(
            f"{command[0]} is GCC {gcc_major[1]}, and Jostle needs GCC {_OLDEST_GCC} or later."
        )
    offered = [
        name
        for name, (_, needed) in _INSTRUCTIONS.items()
        if all(macro in macros.stdout for macro in needed)
    ]
    if requested is not None and requested not in offered:
        raise DeviceError(
            f"JOSTLE_SIMD is {requested}, but this processor has {', '.join(offered)}."
        )
    compiler = Compiler(
        command=(*command, *native),
        version=_query_compiler([*command, "--version"]).stdout.partition("\n")[0],
        instructions=requested or offered[0],
        is_gcc=is_gcc,
        fingerprint=hashlib.sha256(str(sorted(macros.stdout.splitlines())).encode()).hexdigest(),
    )
    try:
        compiler.load("probe", _PROBE_SOURCE, [], precompile=False)
    except CompilationError as error:
        raise _UnfitError(f"{command[0]} cannot build Jostle's kernels. {error.cause}") from error
    return compiler


def _query_compiler(command: list[str]) -> subprocess.CompletedProcess[str]:
    """Run a command that builds nothing. Zig needs a writable cache even for that."""

    def run_zig(cache: Path) -> subprocess.CompletedProcess[str]:
        cache.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache).close()
        return _run_compiler(command, cache, cache)

    return run_in_cache(run_zig) if _is_zig(command) else _run_compiler(command)


def _run_compiler(
    command: list[str], cache: Path | None = None, scratch: Path | None = None
) -> subprocess.CompletedProcess[str]:
    """Run `command`, which then needs neither a temporary nor a home directory."""
    environment = dict(os.environ)
    if cache and scratch:
        environment["TMPDIR"] = str(scratch)
        environment["ZIG_GLOBAL_CACHE_DIR"] = environment["ZIG_LOCAL_CACHE_DIR"] = f"{cache}/zig"
    try:
        return subprocess.run(
            command,
            input="",
            capture_output=True,
            text=True,
            errors="replace",
            env=environment,
            process_group=0,  # Ctrl-C stops a run at a checkpoint, which may need this kernel
        )
    except OSError as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))
