"""Makes one call after another on a force field, and repeats any that may have missed a pair."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from jostle.backends.base import Backend, Graph
from jostle.backends.cuda.backend import CudaBackend
from jostle.backends.launch import Work
from jostle.dynamics.interrupts import uninterrupted
from jostle.dynamics.start import with_sites_near_parents
from jostle.forces.added import SEPARATE_FORCES, kind_of
from jostle.forces.axes import Axes
from jostle.forces.cell import needs_double_precision, switch_to_double_precision
from jostle.forces.force_field import ForceField
from jostle.forces.state import DeviceState
from jostle.forces.unwrapping import Unwrapper
from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.model.callback import CallbackForce
from jostle.model.errors import InputError, SimulationError
from jostle.model.nonbonded import Nonbonded
from jostle.model.potentials import BondPotential
from jostle.model.surface import SurfaceArea
from jostle.model.system import System, with_current_masses
from jostle.offload.arrays import Borrower
from jostle.offload.transfer import Reading, Transfer, Upkeep
from jostle.offload.validity import ListWatch, margins_for

# A frame that has grown by this factor is fitted again when it can be, to win its resolution back.
_LOOSEST_FRAME = 2.0


class OffloadEngine:
    """A system on a device, in the user's order, since nothing here has constraint groups.

    Attributes:
        box: that of the last call.
        anchored: the names of the forces that depend on where the atoms are in space, and not
            only on their separations.
    """

    box: Box | None
    _is_box_new: bool

    def __init__(self, backend: Backend, system: System, nonbonded: Nonbonded, tune: bool) -> None:
        self.backend, self._system, self._nonbonded = backend, system, nonbonded
        self._call_count = 0
        if needs_double_precision(backend, system.positions, system.box, nonbonded.cutoff):
            switch_to_double_precision(backend)
        self._build_components(tune)

    @uninterrupted()
    def _build_components(self, tune: bool) -> None:
        """Create everything on the device."""
        backend, system, nonbonded = self.backend, self._system, self._nonbonded
        axes = Axes(system.box)
        box = axes.device_box(system.box)
        positions = with_sites_near_parents(axes.points_to_device(system.positions), system, box)
        stored = replace(with_current_masses(system), positions=positions, box=box)
        self._state = state = DeviceState(backend, stored, np.arange(len(system)), axes)
        if system.box is not None and system.forces:
            state.unwrapper = Unwrapper(system, system.positions, system.box, None)
        self._last_positions: Floats | None = None
        self._images = np.zeros(3)
        self.field = field = ForceField(state, nonbonded, None, margins_for(box), tune)
        self.anchored = [
            force.name
            for force in system.forces
            if kind_of(force) in SEPARATE_FORCES and not isinstance(force, SurfaceArea)
        ]
        # An external force's kernel has the first frame compiled into it.
        callbacks = [force.name for force in system.forces if isinstance(force, CallbackForce)]
        self._framed = [name for name in self.anchored if name not in callbacks]
        self._first_axes, self._first_edge = axes, field.cell.edges.max()
        self._first_meshes = [mesh.plan for mesh in field.meshes]
        self._raises_alarms = field.raises_alarms
        if field.mesh_monitor is not None:  # the first call may bring any structure
            field.mesh_monitor.has_new_positions = True
        self._borrower = Borrower(backend, len(system))
        is_periodic = all(f.periodic for f in system.forces if isinstance(f, BondPotential))
        self.transfer = Transfer(field, wraps=is_periodic and not self.anchored)
        self._watch = ListWatch(field, self.transfer.post_deformations)
        self._graphs: dict[tuple[Upkeep, bool, bool], Graph] = {}
        self._gpu = backend if isinstance(backend, CudaBackend) else None
        self._handover = self._gpu and self._gpu.handover()
        self._adopt_box(system.box, axes, box)

    def call(self, positions: Any, box: Box | None, time: float, observe: bool) -> Any:
        """Return the forces. With `observe`, the `transfer` then has the whole-system sums."""
        self._call_count += 1
        while True:
            if box is not self.box:
                self._change_box(box)
            monitor = self.field.mesh_monitor
            checks_mesh = monitor is not None and (observe or monitor.is_due(self._call_count))
            forces = self._evaluate_forces(
                self._match_images(positions, time), time, observe or checks_mesh
            )
            if self.field.cell.may_be_too_coarse and self._needs_double_precision():
                switch_to_double_precision(self.backend)
                self._build_components(tune=monitor is not None)
            elif checks_mesh and not self._check_mesh():
                self._build_components(tune=False)
            else:
                return forces

    def _match_images(self, positions: Any, time: float) -> Any:
        """Return a NumPy array in the periodic images that the external forces expect."""
        unwrapper, box, last = self._state.unwrapper, self.box, self._last_positions
        if not (unwrapper and box and type(positions) is np.ndarray and unwrapper.is_used):
            return positions
        if positions.shape != self._system.positions.shape or positions.dtype.kind != "f":
            return positions  # it is refused later, as is one that is not finite
        matched = positions + self._images @ box.vectors
        if not np.isfinite(matched).all():
            return positions
        found = unwrapper.match_images(self._system.forces, matched, last, box, time)
        if found is not matched:
            matched = found
            self._images = np.rint((matched - positions) @ np.linalg.inv(box.vectors))
        self._last_positions = matched
        return matched.astype(positions.dtype)

    def _needs_double_precision(self) -> bool:
        positions = self._state.read(self._state.positions)
        return needs_double_precision(self.backend, positions, self.box, self.field.cutoff)

    def _check_mesh(self) -> bool:
        """Return whether the tuned mesh is within its error bounds for the last call."""
        box = self._state.axes.device_box(self.box)
        assert box is not None
        return self.field.check_mesh(self._call_count, self.transfer.totals(), box)

    def _evaluate_forces(self, positions: Any, time: float, observe: bool) -> Any:
        loan, watch = self._borrower.borrow(positions), self._watch
        self.transfer.post(loan, time)
        upkeep = watch.expected_upkeep()
        try:
            while True:
                reading = self._attempt(upkeep, observe, loan.stream)
                needed = watch.needed_upkeep(reading)
                if self._is_void(reading, upkeep):
                    upkeep = Upkeep.SEARCH
                elif needed > upkeep:
                    upkeep = needed
                else:
                    break
                self._clear_sums()
            # A call on the caller's stream may be over before its forces are known.
            if reading.bad_force >= 0 and (observe or loan.stream is None):
                raise SimulationError(
                    f"The force on {self._system.describe_atom(reading.bad_force)} is not finite.",
                    "Look for atoms that coincide.",
                )
            watch.accept(reading, upkeep)
        except BaseException:
            watch.forget()
            self._clear_sums()
            self.backend.wait()  # after Ctrl-C, kernels may still be using the caller's arrays
            raise
        return loan.forces()

    def _attempt(self, upkeep: Upkeep, observe: bool, stream: int | None) -> Reading:
        """Where only the drifts can void a call, the caller's stream is left to finish it."""
        key = upkeep, observe, self._is_box_new
        is_plain = not (any(key) or self._raises_alarms)
        if (graph := self._graphs.get(key)) is None:
            marks: list[Work] = [self._handover.mark] if self._handover else []
            work = self.transfer.work(*key, on_report=marks if is_plain else None)
            graph = self._graphs[key] = self.backend.capture(work)
        if is_plain and stream is not None and self._handover:
            self._handover.run(graph, stream)
            return self.transfer.read()
        if stream is not None and self._gpu:
            self._gpu.follow(stream)
        if upkeep == Upkeep.SEARCH:
            self._clear_sums()  # of a force that was not finite, and has passed unseen
        graph()
        self.backend.wait()
        self._is_box_new = False
        return self.transfer.read()

    def _is_void(self, reading: Reading, upkeep: Upkeep) -> bool:
        """Answer whatever spoilt a call, and say whether anything did."""
        if reading.is_alarmed:
            with self._planning():
                alarms = self._state.read_alarms()
                self._state.reset_alarms()
                self.field.make_room(alarms)
                if alarms["outgrown"] and self.box is None:
                    self.field.replan(self._state.read(self._state.positions), None, None)
        if reading.bad_position >= 0:
            raise InputError(
                f"The position of {self._system.describe_atom(reading.bad_position)} is not "
                "finite, or lies beyond 1e6 nm."
            )
        may_shrink = self.box is None and upkeep == Upkeep.SEARCH
        return bool(reading.is_alarmed) or (may_shrink and self._tighten_frame())

    def _tighten_frame(self) -> bool:
        """Fit the frame of a system without a box, if it has grown and the atoms have come back."""
        cell = self.field.cell
        if cell.edges.max() < _LOOSEST_FRAME * self._first_edge:
            return False
        positions = self._state.read(self._state.positions)
        extent, planned = np.ptp(positions, axis=0).max(), np.ptp(cell.bounds, axis=0).max()
        if not _LOOSEST_FRAME * extent < planned:
            return False
        with self._planning():
            self.field.replan(positions, None, None)
        return True

    def _clear_sums(self) -> None:
        """Atoms that are far from their clusters can leave forces in slots that no atom has."""
        self.backend.clear(self.field.levels.applied.rows)
        self.backend.clear(self._state.totals)

    def _change_box(self, box: Box | None) -> None:
        if box is None or self.box is None:
            raise InputError("The system has no box, so it cannot be given one.")
        if (box.vectors == self.box.vectors).all() and (box.origin == self.box.origin).all():
            self.box = box
            return
        axes, first = Axes(box), self._first_axes
        if self._framed and not (
            np.abs(axes.rotation - first.rotation).max() < 1e-9
            and (axes.origin == first.origin).all()
        ):
            raise InputError(
                f"With the force {self._framed[0]!r}, a new box must keep its origin, its first "
                "vector's direction and its first face's plane.",
                "Make a new Evaluator.",
            )
        on_device = axes.device_box(box)
        assert on_device is not None
        with uninterrupted():
            self._fit(on_device)
            self._adopt_box(box, axes, on_device)

    def _adopt_box(self, box: Box | None, axes: Axes, on_device: Box | None) -> None:
        vectors = None if on_device is None else on_device.vectors
        self.box, self._state.axes, self._is_box_new = box, axes, True
        self.transfer.post_box(axes, vectors)
        self._watch.follow(vectors)

    def _fit(self, box: Box) -> None:
        """Plan for this box, if need be. A mesh's grid depends on no box but it and the first."""
        field, first = self.field, self._state.system
        plans = [plan if plan.suits(box) else plan.fitted(box) for plan in self._first_meshes]
        if field.cell.suits(box.vectors) and all(
            mesh.plan is plan or (mesh.plan.shape == plan.shape and mesh.plan.suits(box))
            for mesh, plan in zip(field.meshes, plans, strict=True)
        ):
            return
        grids: Floats = np.array([(*plan.shape, plan.largest_k) for plan in plans])
        fractions = first.positions @ np.linalg.inv(first.required_box("A new box").vectors)
        with self._planning():
            field.replan(fractions @ box.vectors, box.vectors, None)  # for the density alone
            if not np.array_equal((layout := field.read_layout())["grids"], grids):
                field.write_layout(layout | {"grids": grids})

    @contextmanager
    def _planning(self) -> Iterator[None]:
        """Let the field replace its buffers. If it fails, as for want of memory, undo that."""
        with uninterrupted():
            self._graphs.clear()
            self._watch.forget()
            self._is_box_new, layout = True, self.field.read_layout()
            try:
                yield
            except BaseException:
                self.field.write_layout(layout)
                raise
