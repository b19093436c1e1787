"""Finds out which GPUs can be used."""

from jostle.backends.cuda.compiler import CUDA12_HINT, describe_nvrtc, get_oldest_architecture
from jostle.backends.cuda.device import Device, import_cuda

_PROHIBITED = 2  # cudaComputeModeProhibited
_OLDEST_CUDA12_ARCHITECTURE = 50


def count_cards() -> int:
    """Count the GPUs, or say why none can be used."""
    cupy, _ = import_cuda()
    return int(cupy.cuda.runtime.getDeviceCount())


def find_fault(index: int) -> str | None:
    """Say what rules a card out, as far as shows without opening it."""
    cupy, _ = import_cuda()
    try:
        card = cupy.cuda.runtime.getDeviceProperties(index)
    except RuntimeError as error:
        return str(error)
    if card.get("computeMode") == _PROHIBITED:
        return "its compute mode prohibits programs"
    if (architecture := 10 * card["major"] + card["minor"]) < get_oldest_architecture():
        fault = f"{describe_nvrtc()} does not compile for sm_{architecture}"
        has_cuda12_support = architecture >= _OLDEST_CUDA12_ARCHITECTURE
        return f"{fault}. {CUDA12_HINT.removesuffix('.')}" if has_cuda12_support else fault
    return None


def open_card(index: int) -> str | None:
    """Start on a card, or say what is in the way, such as another program's exclusive use."""
    cupy, driver = import_cuda()
    try:
        with Device(cupy, driver, index):
            cupy.cuda.Stream(non_blocking=True)
    except RuntimeError as error:
        return str(error)
    return None
