"""Compiles kernels with NVRTC, which needs no GPU."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jostle.backends.cache import load_cached_binary
from jostle.backends.cuda.libraries import preload_library
from jostle.model.errors import DeviceError

INSTALL_HINT = (
    "In Jostle's directory, run: pip install '.[cuda13]' "
    "(or '.[cuda12]' if nvidia-smi shows CUDA 12, or the card is older than Turing)."
)
# The two builds of CuPy install the same files, so one must go before the other comes.
CUDA12_HINT = "In Jostle's directory, run: pip uninstall cupy-cuda13x && pip install '.[cuda12]'."
# Approximate division and roots are good to 2 units in the last place. The trigonometric
# functions stay exact: --use_fast_math would spoil the dihedrals.
_OPTIONS = ["--std=c++17", "-default-device", "-w"]
_OPTIONS += ["--ftz=true", "--prec-div=false", "--prec-sqrt=false"]


def get_nvrtc_version() -> tuple[int, int]:
    """Load NVRTC and return its major and minor version, or say how to install it."""
    try:
        from cuda import bindings
        from cuda.bindings import nvrtc

        preload_library("nvrtc", int(bindings.__version__.partition(".")[0]))
        _, major, minor = nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError, OSError) as error:
        raise DeviceError("NVIDIA's compiler, NVRTC, is not installed.", INSTALL_HINT) from error
    return major, minor


def describe_nvrtc() -> str:
    """Return NVRTC's name and version."""
    return "NVRTC {}.{}".format(*get_nvrtc_version())


def get_oldest_architecture() -> int:
    """Return the lowest sm_ number that NVRTC, once loaded, compiles for."""
    from cuda.bindings import nvrtc

    return int(min(nvrtc.nvrtcGetSupportedArchs()[1]))


def compile_cubin(name: str, source: str, architecture: int, extra: Sequence[str] = ()) -> bytes:
    """Return the cached machine code of `source` for sm_<architecture>."""
    options = [*_OPTIONS, f"--gpu-architecture=sm_{architecture}", *extra]

    def build(source_file: Path, output: Path) -> None:
        output.write_bytes(_run_nvrtc(source_file.name, source, options))

    recipe = f"{describe_nvrtc()} {options}"
    return load_cached_binary(f"{name}-sm{architecture}", source, recipe, build, Path.read_bytes)


def _run_nvrtc(name: str, source: str, options: list[str]) -> bytes:
    from cuda.bindings import nvrtc

    def fetch(get_size: Any, get: Any) -> bytes:
        content = b" " * int(get_size(program)[1])
        get(program, content)
        return content

    _, program = nvrtc.nvrtcCreateProgram(source.encode(), name.encode(), 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
        if status:
            log = fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            raise DeviceError(
                f"{describe_nvrtc()} could not compile {name}:\n{log[:-1].decode()[:4000]}"
            )
        return fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
