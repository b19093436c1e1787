"""The potential energy as a PyTorch function, which autograd can differentiate once."""

from typing import Any, NoReturn

import torch

from jostle.backends.foreign import on_host
from jostle.model.checks import require_argument
from jostle.model.errors import InputError
from jostle.offload.evaluator import Evaluator

__all__ = ["potential_energy"]


def potential_energy(
    evaluator: Evaluator, positions: Any, box: Any = None, *, time: float = 0.0
) -> Any:
    """Return the energy in kJ/mol, as a tensor of the positions' type and on their device.

    It is an `Evaluation`'s `potential + uncounted`, with gradients by the positions and the box.

    Args:
        positions: a tensor of atoms × 3, in nm; or a batch of those, which gives an energy each.
        box: as for `Evaluator.forces`. A batch may have an array of members × 3 × 3.

    Raises:
        InputError: also from a backward pass that asks for a second derivative.
    """
    require_argument(evaluator, Evaluator, "The evaluator")
    if not isinstance(positions, torch.Tensor):
        raise InputError(f"The positions must be a tensor, not a {type(positions).__name__}.")
    if _wants_gradient(time):
        raise InputError("The energy has no gradient by the time.", "Detach the time.")
    if not isinstance(box, torch.Tensor) and _wants_gradient(box):
        raise InputError(
            "A box that is a list of tensors would get no gradient.", "Join them with torch.stack."
        )
    if positions.ndim <= 2:
        return _Energy.apply(positions, box, evaluator, time, _wants_gradient(box))[0]
    if len(positions) == 0:
        return positions.sum((-2, -1))
    boxes = box if getattr(box, "ndim", 0) > 2 else [box] * len(positions)
    if len(boxes) != len(positions):
        raise InputError(f"There are {len(boxes)} boxes for {len(positions)} configurations.")
    batch = zip(positions, boxes, strict=True)
    return torch.stack([potential_energy(evaluator, *each, time=time) for each in batch])


def _wants_gradient(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_wants_gradient, value))
    return isinstance(value, torch.Tensor) and value.requires_grad and torch.is_grad_enabled()


class _Energy(torch.autograd.Function):  # type: ignore[misc]
    """One evaluation gives the gradients too. As extra outputs, they work under `torch.func`."""

    @staticmethod
    def forward(
        positions: Any, box: Any, evaluator: Evaluator, time: float, with_box: bool
    ) -> tuple[Any, ...]:
        found = evaluator.evaluate(positions, box, time=time)
        by_box = None
        if with_box and found.strain_gradient is not None:
            origin = evaluator.system.required_box("A gradient by the box").origin
            places = positions.double() - torch.tensor(origin, device=positions.device)
            by_box = _box_gradient(found.strain_gradient, places, found.forces, box)
        return positions.new_tensor(found.potential + found.uncounted), -found.forces, by_box

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
        (positions, box, *_, with_box), (_, by_positions, by_box) = inputs, outputs
        if with_box and by_box is None:
            raise InputError(
                "With external forces, the energy has no gradient by the box.", "Detach the box."
            )
        context.mark_non_differentiable(*(g for g in (by_positions, by_box) if g is not None))
        context.save_for_backward(by_positions, by_box, positions, None if by_box is None else box)

    @staticmethod
    def backward(context: Any, weight: Any, *_: Any) -> tuple[Any, ...]:
        by_positions, by_box, *inputs = context.saved_tensors
        gradients = [
            weight.to(gradient) * _Gradient.apply(gradient, *inputs) if is_needed else None
            for gradient, is_needed in zip(
                (by_positions, by_box), context.needs_input_grad, strict=False
            )
        ]
        return *gradients, None, None, None


class _Gradient(torch.autograd.Function):  # type: ignore[misc]
    """Ties a gradient to the inputs. Left as a constant, it would give a Hessian of zero."""

    @staticmethod
    def forward(gradient: Any, *_: Any) -> Any:
        return gradient.clone()

    @staticmethod
    def setup_context(*_: Any) -> None:
        pass

    @staticmethod
    def backward(*_: Any) -> NoReturn:
        raise InputError(
            "Jostle's energy has no second derivatives.",
            "To train on forces, use loss.backward(inputs=parameters), or Evaluator.forces.",
        )


def _box_gradient(strain_gradient: Any, places: Any, forces: Any, box: Any) -> Any:
    """A strain moves the atoms and the box, so the box's part is what the atoms leave over.

    `places` count from the box's origin, which matters since a mesh leaves a net force.
    """
    used = forces.any(dim=1, keepdim=True)  # a site has no force, and may have no position either
    places = torch.where(used, places, 0)
    moments = torch.from_numpy(strain_gradient + on_host(places.T @ forces.double(), "Moments"))
    vectors = box.detach().cpu().double()
    if box.ndim == 1:
        return (moments.diagonal() / vectors).to(box)
    return torch.linalg.solve(vectors.T, moments).to(box)
