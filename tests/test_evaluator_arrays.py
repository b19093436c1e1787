"""The evaluator takes each library's arrays where they lie, and answers in kind."""

import os
from dataclasses import replace

import numpy as np
import pytest

import reference
import systems
from jostle import Evaluator, InputError, LennardJones, Nonbonded, SimulationError
from reference import relative_error

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes most of the GPU

BARE = Nonbonded(LennardJones(0.9, modifier="none"))
SYSTEM = systems.argon(64, 1.9)
EXPECTED = reference.lennard_jones(SYSTEM, 0.9)[1]


def converters(library, place):
    """Return functions from a NumPy array to one of this library in this place, and back."""
    module = pytest.importorskip(library)
    if (library, place) in (("numpy", "cuda"), ("cupy", "cpu")):
        pytest.skip(f"{library} has no arrays there")
    if library == "torch":
        if place == "cuda" and not module.cuda.is_available():
            pytest.skip("this PyTorch has no CUDA")
        return lambda values: module.tensor(values, device=place), lambda t: t.cpu().numpy()
    if library == "jax":
        try:
            where = module.devices(place)[0]
        except RuntimeError:
            pytest.skip("this JAX has no CUDA")
        return lambda values: module.device_put(values, where), np.asarray
    return module.array, module.asnumpy if library == "cupy" else np.asarray


@pytest.fixture
def gpu(device):
    if device != "cuda":
        pytest.skip("needs a GPU")


@pytest.mark.parametrize("is_on_host", [True, False])
@pytest.mark.parametrize("library", ["numpy", "cupy", "torch", "jax"])
def test_forces_are_like_the_positions(evaluator_of, device, library, is_on_host):
    if device == "cpu" and not is_on_host:
        pytest.skip("the same as on the host")
    convert, back = converters(library, "cpu" if is_on_host else device)
    evaluator, found = evaluator_of(SYSTEM, BARE), []
    for dtype in (np.float32, np.float64):
        plain = SYSTEM.positions.astype(dtype)
        padded = np.full((130, 7), np.nan, dtype)
        padded[2::2, 1::2] = plain
        layouts = [convert(plain), convert(padded)[2::2, 1::2], convert(plain.T.copy()).T]
        layouts += [] if library == "torch" else [convert(plain[::-1].copy())[::-1]]
        for positions in layouts:
            forces = evaluator.forces(positions, convert(SYSTEM.box.vectors.copy()))
            assert (type(forces), forces.dtype) == (type(positions), positions.dtype)
            assert forces.device == positions.device
            found += [forces, evaluator.evaluate(positions).forces]
    evaluator.forces(convert(SYSTEM.positions * 0.9))
    for forces in found:  # none has been overwritten
        assert relative_error(back(forces), EXPECTED) < 2e-5


def test_lists_and_unusual_numbers_are_converted(evaluator_of):
    evaluator = evaluator_of(SYSTEM, BARE)
    unaligned = np.zeros(64, [("flag", "u1"), ("position", "f8", 3)])
    unaligned["position"] = SYSTEM.positions
    for given in (SYSTEM.positions.tolist(), SYSTEM.positions.astype(">f8"), unaligned["position"]):
        assert relative_error(evaluator.forces(given), EXPECTED) < 2e-5


def test_what_cannot_be_read_is_refused(evaluator_of):
    torch, jax, evaluator = *map(pytest.importorskip, ("torch", "jax")), evaluator_of(SYSTEM, BARE)
    with pytest.raises(InputError, match="float32 or float64"):
        evaluator.forces(torch.tensor(SYSTEM.positions).half())
    with pytest.raises(InputError, match="are on meta"):
        evaluator.forces(torch.zeros((64, 3), device="meta"))
    with pytest.raises(InputError, match="pure_callback"):
        jax.jit(evaluator.forces)(SYSTEM.positions)


def test_a_gpus_array_is_refused_on_the_cpu(gpu):
    with pytest.raises(InputError, match="are on cuda:0, but the evaluator is on cpu"):
        Evaluator(SYSTEM, BARE, device="cpu").forces(converters("cupy", "cuda")[0](EXPECTED))


@pytest.mark.parametrize("is_default", [True, False])
def test_it_waits_for_slow_work_on_cupys_stream(gpu, evaluator_of, is_default):
    cupy, evaluator = pytest.importorskip("cupy"), evaluator_of(SYSTEM, BARE)
    dawdle = cupy.RawKernel(
        'extern "C" __global__ void dawdle() {'
        "const long long end = clock64() + 200000000; while (clock64() < end) {} }",
        "dawdle",
    )
    with cupy.cuda.Stream.null if is_default else cupy.cuda.Stream(non_blocking=True):
        source = cupy.asarray(SYSTEM.positions)
        for _ in range(3):  # the first turns compile and capture, which waits anyway
            positions = cupy.full_like(source, np.nan)
            dawdle((1,), (1,), ())
            cupy.copyto(positions, source)
            assert relative_error((2 * evaluator.forces(positions)).get(), 2 * EXPECTED) < 2e-5


def test_it_waits_for_slow_work_on_pytorchs_stream(gpu, evaluator_of):
    (convert, back), evaluator = converters("torch", "cuda"), evaluator_of(SYSTEM, BARE)
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        source = convert(SYSTEM.positions)
        for _ in range(3):
            positions = torch.full_like(source, np.nan)
            torch.cuda._sleep(200_000_000)
            positions.copy_(source)
            assert relative_error(back(2 * evaluator.forces(positions)), 2 * EXPECTED) < 2e-5


def test_it_waits_for_slow_work_of_jax(gpu, evaluator_of):
    (convert, back), evaluator = converters("jax", "cuda"), evaluator_of(SYSTEM, BARE)
    jax = pytest.importorskip("jax")

    @jax.jit
    def slowly(positions, ballast):
        for _ in range(20):
            ballast = jax.numpy.sort(jax.numpy.sin(3 * ballast))
        return jax.numpy.where(ballast[0] < 2, positions, np.nan)

    ballast = convert(np.linspace(0, 1, 2**23, dtype=np.float32))
    for scale in (0.98, 0.99, 1.0):
        positions = slowly(convert(scale * SYSTEM.positions), ballast)
        found = back(2 * evaluator.forces(positions))
        assert relative_error(found, 2 * evaluator.forces(back(positions))) < 2e-5


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_calls_that_return_early_miss_no_pair(gpu, evaluator_of, library):
    """Nothing waits between the calls, which go on two streams in turn."""
    (convert, back), evaluator = converters(library, "cuda"), evaluator_of(SYSTEM, BARE)
    cuda, generator = pytest.importorskip(library).cuda, np.random.default_rng(1)
    streams = [cuda.Stream(), cuda.Stream()]
    entered = cuda.stream if library == "torch" else lambda stream: stream
    sizes = generator.choice([0.001, 0.004, 0.06], 200, p=[0.6, 0.35, 0.05])[:, None, None]
    path = SYSTEM.positions + np.cumsum(sizes * generator.normal(size=(200, 64, 3)), axis=0)
    frames, found = [convert(positions) for positions in path], []
    back(frames[-1])
    for k, positions in enumerate(frames):
        with entered(streams[k // 3 % 2]):
            found.append(2 * evaluator.forces(positions))
    for stream in streams:
        stream.synchronize()
    for positions, forces in zip(path, found, strict=True):
        expected = reference.lennard_jones(replace(SYSTEM, positions=positions), 0.9)[1]
        assert relative_error(back(forces), 2 * expected) < 1e-4


def test_an_early_return_sees_a_jump_that_is_still_queued(gpu, evaluator_of):
    (convert, back), evaluator = converters("torch", "cuda"), evaluator_of(SYSTEM, BARE)
    near, far = convert(SYSTEM.positions), convert(SYSTEM.positions[::-1].copy())
    for _ in range(3):
        for _ in range(3):
            evaluator.forces(near)
        pytest.importorskip("torch").cuda._sleep(100_000_000)
        assert relative_error(back(evaluator.forces(far + 0)), EXPECTED[::-1]) < 2e-5


def test_a_force_that_is_not_finite_comes_back_and_leaves_no_trace(gpu, evaluator_of):
    (convert, back), evaluator = converters("cupy", "cuda"), evaluator_of(SYSTEM, BARE)
    crowded = SYSTEM.positions.copy()
    crowded[6] = crowded[0]
    for _ in range(4):
        assert not np.isfinite(back(evaluator.forces(convert(crowded)))[6]).all()
    for order in (slice(None), slice(None, None, -1)):
        found = evaluator.evaluate(convert(SYSTEM.positions[order].copy()))
        assert relative_error(back(found.forces), EXPECTED[order]) < 2e-5
    with pytest.raises(SimulationError, match="not finite"):
        evaluator.evaluate(convert(crowded))
