"""The disk cache of compiled kernels, safe for many jobs on one shared file system."""

import atexit
import contextlib
import functools
import hashlib
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock

from jostle.model.errors import DeviceError

_log = logging.getLogger("jostle")

# The process that holds the lock may have been suspended.
_LOCK_TIMEOUT_SECONDS = 120.0
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# Where kernels go while the cache is unusable. None is `tempfile`'s choice, which it never revises.
_TEMPORARY_ROOTS = (None, "/var/tmp", "/dev/shm")
_temporary_directories: dict[str | None, Path] = {}

# Compiles a source file into a binary file. Both lie in a scratch directory.
type BuildFunction = Callable[[Path, Path], None]


class CompilationError(DeviceError):
    """A compiler failed, because of the source or because it could not write its output."""


def get_cache_directory() -> Path:
    """Return $JOSTLE_CACHE, or the user's cache directory."""
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("JOSTLE_CACHE") or Path(base) / "jostle")


def load_cached_binary[Loaded](
    name: str, source: str, recipe: str, build: BuildFunction, load: Callable[[Path], Loaded]
) -> Loaded:
    """Return `load(binary_file)` for `source`, after calling `build` if it is not in the cache.

    `recipe` names all else that determines the binary: compiler, flags and target. A checksum at
    the end of the binary, which loaders ignore, exposes a file that a crash has truncated.
    """
    digest = hashlib.sha256(f"{recipe}\0{source}".encode()).hexdigest()[:24]

    def load_from(directory: Path) -> Loaded:
        binary = directory / f"{name}-{digest}.bin"
        if not _is_intact(binary):
            directory.mkdir(parents=True, exist_ok=True)
            with _hold_build_lock(binary.with_suffix(".lock")):
                if not _is_intact(binary):
                    _build_binary(binary, name, source, build)
        return load(binary)

    return run_in_cache(load_from)


def run_in_cache[Result](action: Callable[[Path], Result]) -> Result:
    """Return `action(directory)` for the cache, or for a temporary directory if that fails.

    The cache may be read-only, full or mounted noexec, and may become so during a run.
    """
    cache = get_cache_directory().absolute()
    try:
        return action(cache)
    except (OSError, CompilationError) as error:
        errors = [error]
    for root in _TEMPORARY_ROOTS:
        try:
            result = action(_get_temporary_directory(root))
        except (OSError, CompilationError) as error:
            errors.append(error)
        else:
            _warn_of_unusable_cache(cache)
            return result
    if compilation_errors := [error for error in errors if isinstance(error, CompilationError)]:
        raise compilation_errors[0]
    raise DeviceError(
        f"Kernels cannot be stored in {cache} ({errors[0]}) "
        f"or in a temporary directory ({errors[1]}).",
        "Set JOSTLE_CACHE to a writable directory with free space.",
    )


def _get_temporary_directory(root: str | None) -> Path:
    """Return this process's directory in `root`. One that has been removed gets a successor."""
    directory = _temporary_directories.get(root)
    if directory is None or not directory.is_dir():
        directory = Path(tempfile.mkdtemp(prefix="jostle-", dir=root))
        atexit.register(shutil.rmtree, directory, ignore_errors=True)
        _temporary_directories[root] = directory
    return directory


@functools.cache
def _warn_of_unusable_cache(cache: Path) -> None:
    _log.warning(
        "The kernel cache %s is read-only, full or mounted noexec, so compiled kernels will not "
        "be kept. Set JOSTLE_CACHE to another directory.",
        cache,
    )


@contextlib.contextmanager
def _hold_build_lock(path: Path) -> Iterator[None]:
    """Spare other threads and jobs the same build. Without the lock, they only repeat work."""
    lock = FileLock(path, timeout=_LOCK_TIMEOUT_SECONDS)
    with contextlib.suppress(OSError):  # which includes a timeout
        lock.acquire()
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            lock.release()
            path.unlink()


def _build_binary(binary: Path, name: str, source: str, build: BuildFunction) -> None:
    with tempfile.TemporaryDirectory(
        dir=binary.parent, prefix="building-", ignore_cleanup_errors=True
    ) as scratch:
        source_file, output = Path(scratch) / f"{name}.cpp", Path(scratch) / "binary"
        source_file.write_text(source, "utf-8")
        build(source_file, output)
        checksum = hashlib.sha256(output.read_bytes()).digest()
        with output.open("ab") as stream:
            stream.write(checksum)
        source_file.replace(binary.with_suffix(".cpp"))
        _publish_binary(output, binary)


def _publish_binary(output: Path, binary: Path) -> None:
    """Give `output` the name `binary` atomically, unless another job's intact file has it.

    On NFS, replacing a library that a job on another node has mapped ends that job with SIGBUS.
    """
    try:
        binary.hardlink_to(output)
    except OSError:  # the name is taken, or the file system has no hard links
        with contextlib.suppress(FileNotFoundError):
            if _has_valid_checksum(binary.read_bytes()):
                return
        output.replace(binary)


def _is_intact(binary: Path) -> bool:
    try:
        return _has_valid_checksum(binary.read_bytes())
    except OSError:
        return False


def _has_valid_checksum(content: bytes) -> bool:
    return hashlib.sha256(content[:-_CHECKSUM_BYTES]).digest() == content[-_CHECKSUM_BYTES:]
