"""The energy as a PyTorch function."""

from dataclasses import replace

import numpy as np
import pytest

import jostle
import reference
import systems
from jostle import PME, InputError, LennardJones, Nonbonded

torch = pytest.importorskip("torch")

from jostle.bridges.torch import potential_energy  # noqa: E402

ARGON = systems.argon(64, 1.9)
SMOOTH = Nonbonded(LennardJones(0.9, modifier="force-switch", switch_distance=0.7))


@pytest.fixture
def tensor(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return lambda values: torch.tensor(values, device=device, requires_grad=True)


def test_gradcheck_by_positions_and_box(evaluator_of, tensor):
    system = systems.with_sites()[0]
    system = replace(system, box=jostle.Box(system.box.vectors, origin=[3, -2, 5]))
    physics = Nonbonded(
        replace(SMOOTH.lennard_jones, correction=jostle.DispersionCorrection()),
        PME(0.9, tolerance=1e-9, grid=(24, 25, 21)),
    )
    evaluator = evaluator_of(system, physics, precision="double")
    inputs = tensor(system.positions), tensor(system.box.vectors)
    assert torch.autograd.gradcheck(
        lambda *given: 3 * potential_energy(evaluator, *given), inputs, rtol=1e-5, atol=1e-3
    )


def test_gradcheck_by_a_boxs_lengths(evaluator_of, tensor):
    evaluator, positions = evaluator_of(ARGON, SMOOTH, precision="double"), tensor(ARGON.positions)
    assert torch.autograd.gradcheck(
        lambda lengths: potential_energy(evaluator, positions, lengths), tensor(ARGON.box.lengths)
    )


def test_a_batch_in_single_precision(evaluator_of, tensor):
    evaluator = evaluator_of(ARGON, Nonbonded(LennardJones(0.9, modifier="none")))
    batch = [systems.strained(ARGON, scale * np.eye(3)) for scale in (0, 0.02)]
    positions = tensor(np.float32([each.positions for each in batch]))
    energies = potential_energy(
        evaluator, positions, tensor(np.array([s.box.vectors for s in batch]))
    )
    assert (energies.dtype, energies.device) == (torch.float32, positions.device)
    (energies[0] - 2 * energies[1]).backward()
    for k, weight in enumerate((1, -2)):
        energy, forces = reference.lennard_jones(batch[k], 0.9)
        assert energies[k].item() == pytest.approx(energy, rel=1e-5)
        assert reference.relative_error(positions.grad[k].cpu().numpy(), -weight * forces) < 2e-5
    boxes = np.array([each.box.vectors for each in batch])
    assert torch.allclose(potential_energy(evaluator, positions, boxes), energies)
    with pytest.raises(InputError, match="1 boxes for 2 configurations"):
        potential_energy(evaluator, positions, tensor(ARGON.box.vectors[None]))


def test_torch_func_differentiates_it(evaluator_of, tensor):
    evaluator, positions = evaluator_of(ARGON, SMOOTH), tensor(ARGON.positions).detach()
    gradient = torch.func.grad(lambda x: potential_energy(evaluator, x))(positions)
    assert torch.allclose(gradient, -evaluator.forces(positions), atol=1e-3)


def test_a_second_derivative_is_refused_but_a_model_can_train_on_forces(evaluator_of, tensor):
    evaluator, positions = evaluator_of(ARGON, SMOOTH), tensor(ARGON.positions)
    scale = tensor(np.float64(2))
    energy = scale * potential_energy(evaluator, positions)
    loss = torch.autograd.grad(energy, positions, create_graph=True)[0].square().sum()
    loss.backward(inputs=[scale], retain_graph=True)
    assert scale.grad.item() == pytest.approx(loss.item())  # 2·loss/scale
    with pytest.raises(InputError, match="no second derivatives"):
        loss.backward()


def test_external_forces_count_but_leave_no_gradient_by_the_box(evaluator_of, tensor):
    system = ARGON.with_forces(jostle.ConstantForce([4], [0, 2.0, 0]))
    evaluator, positions = evaluator_of(system, SMOOTH, precision="double"), tensor(ARGON.positions)
    assert torch.autograd.gradcheck(lambda x: potential_energy(evaluator, x), positions, atol=1e-4)
    with pytest.raises(InputError, match="no gradient by the box"):
        potential_energy(evaluator, positions, tensor(ARGON.box.vectors))
    with pytest.raises(InputError, match="must be a tensor"):
        potential_energy(evaluator, ARGON.positions)
    with pytest.raises(InputError, match=r"class System\.\sGive Evaluator"):
        potential_energy(system, positions)


def test_no_gradient_is_dropped_in_silence(evaluator_of, tensor):
    evaluator, positions, edge = evaluator_of(ARGON, SMOOTH), tensor(ARGON.positions), tensor(1.9)
    with pytest.raises(InputError, match="list of tensors"):
        potential_energy(evaluator, positions, [edge, edge, 1.9])
    with pytest.raises(InputError, match="no gradient by the time"):
        potential_energy(evaluator, positions, time=tensor(1.0))
