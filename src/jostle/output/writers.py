"""The writers that a plan asks for."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from jostle.model.nonbonded import Nonbonded
from jostle.model.reporter import Reporter
from jostle.model.results import Energies, Frame
from jostle.model.system import System
from jostle.output.energies import EnergyWriter
from jostle.output.gromacs.dhdl import DhdlWriter
from jostle.output.gromacs.edr import EdrWriter
from jostle.output.log import LogWriter
from jostle.output.namd.log import NamdLogWriter
from jostle.output.namd.restarts import CellWriter, Piston, RestartWriter
from jostle.output.namd.windows import FepWriter, TiWriter, WindowWriter
from jostle.output.names import OutputNames, find_log_redirection
from jostle.output.plan import OutputPlan
from jostle.output.resumable import Streams
from jostle.output.samples import SampleWriter
from jostle.output.stream import RunPath
from jostle.output.system_digest import compute_system_digest
from jostle.output.trajectory import TrajectoryWriter


class Writers:
    """The log and the tables of energies last the whole run. The rest are made for each stage.

    Attributes:
        restart_prefix: that of the current stage, if it writes restart files.
        claimed_paths: what `claim` was given for the current stage, before any file was touched.
    """

    plan: OutputPlan
    log: LogWriter
    restart_prefix: Path | None
    claimed_paths: list[Path]

    def __init__(
        self,
        prefix: str,
        system: System,
        inputs: Sequence[Path | None],
        streams: Streams,
        piston: Piston,
        rotating: list[str],
        claim: Callable[[Sequence[Path]], None],
        nonbonded: Nonbonded | None,
    ) -> None:
        self._system_digest = None
        if system.alchemy is not None and nonbonded is not None:
            self._system_digest = compute_system_digest(system, nonbonded)
        self._names, self._claim = OutputNames(prefix, inputs, streams), claim
        self._prefix, self._system, self._inputs = prefix, system, inputs
        self._streams, self._piston, self._rotating = streams, piston, rotating
        self._tables: list[SampleWriter] = []
        self._trajectories: list[TrajectoryWriter] = []
        self._cells: list[CellWriter] = []
        self._restarts: list[RestartWriter] = []
        self._windows: list[WindowWriter] = []
        self._dhdl: list[DhdlWriter] = []
        self._minimizing = False
        self._paths: dict[str, RunPath] = {}

    def follow(self, plan: OutputPlan, *, minimizing: bool) -> None:
        """Open the files of a stage, and close those that it does not use."""
        self.plan, self._minimizing = plan, minimizing
        paths = self._names.get_stream_paths(plan, minimizing=minimizing)
        self._paths = {suffix: RunPath(path, self._streams) for suffix, path in paths.items()}
        self.restart_prefix = self._names.get_restart_prefix(plan)
        self.claimed_paths = list(paths.values())
        if plan.style == "namd":  # the coor file stands for the vel and xsc files too
            prefixes = filter(None, (self._prefix, self.restart_prefix))
            self.claimed_paths += [Path(f"{prefix}.coor") for prefix in prefixes]
        self._claim(self.claimed_paths)
        if plan.style == "namd":
            self._open_namd_files()
        else:
            self._open_gromacs_files()
        if not self._tables:
            self._open_tables()
        for table in self._tables:
            table.interval = plan.log_interval if table is self.log else plan.energy_interval
            table.minimizing = minimizing
            if isinstance(table, NamdLogWriter | EdrWriter):
                table.plan, table.dynamics = plan, self._piston.dynamics
        owners = [*self._tables, *self._trajectories, *self._cells, *self._windows, *self._dhdl]
        # The first part of a trajectory stays open, since opening it again would read all of it.
        first_parts = [self._streams.open(writer.path) for writer in self._trajectories]
        self._streams.keep([*(each.stream for each in owners), *self._energies.parts, *first_parts])
        # Only now, when the lines after a resumed run's checkpoint have been cut off.
        self._streams.open(self._paths[".log"].path).allows_appends = True

    def renumber(self, step_shift: int) -> None:
        """Take note that the next stage's first step is `step_shift` below this stage's last."""
        for writer in self._trajectories if self.plan.style == "namd" else ():
            writer.renumber(step_shift, self._piston.dynamics.timestep)

    def expect_news(self) -> None:
        """Take the next sample even if it is of the latest step, as the settings are new."""
        for table in self._tables:
            table.expect_news()

    def frame_intervals(self) -> list[int]:
        """Return the intervals at which any writer wants a frame."""
        writers = [self.log, *self._cells, *self._trajectories, *self._restarts]
        return [interval for writer in writers for interval in writer.frame_intervals()]

    def wants_forces(self, step: int) -> bool:
        """Say whether the frame at `step` must hold forces."""
        return any(writer.wants_forces(step) for writer in self._trajectories)

    def write_frame(self, frame: Frame, *, is_start: bool) -> None:
        """Write a frame. NAMD leaves out the one at which a stage starts, and GROMACS does not."""
        writers: list[Reporter] = [self.log, *self._cells]
        if self.plan.style == "gromacs" or not is_start:
            writers += [*self._trajectories, *self._restarts]
        if self.plan.style == "gromacs" and self._minimizing:
            frame = replace(frame, time=float(frame.step))
        for writer in writers:
            writer.on_frame(frame)

    def write_sample(self, energies: Energies) -> None:
        """Write a sample."""
        alchemical = [*self._windows, *self._dhdl]
        for writer in (self._piston, *self._tables, *self._cells, *self._restarts, *alchemical):
            writer.on_energies(energies)

    def end_stage(self) -> None:
        """Close the stage's alchemical window."""
        for writer in self._windows:
            writer.end_window()

    def flush(self) -> None:
        """Write the restart files that wait for a sample."""
        for writer in self._restarts:
            writer.flush()

    def raise_failure(self) -> None:
        """Raise the error of any restart files that could not be written."""
        for writer in self._restarts:
            if writer.failure is not None:
                raise writer.failure

    def close(self) -> None:
        """End each table with its last sample."""
        with ExitStack() as stack:
            for table in self._tables:
                stack.callback(table.close)

    def _open_tables(self) -> None:
        plan, dynamics = self.plan, self._piston.dynamics
        log_path = self._paths[".log"].path
        self._streams.expendable_paths.add(log_path)
        self._energies = EnergyWriter(self._paths[".csv"], alchemy=self._system.alchemy)
        others: list[SampleWriter] = [self._energies]
        if plan.style == "namd":
            self.log = NamdLogWriter(self._paths[".log"], plan, self._system, dynamics)
        else:
            others.append(EdrWriter(self._paths[".edr"], plan, dynamics))
            self.log = LogWriter(self._paths[".log"])
        self._tables = [self.log, *others]
        # `jostle run md.conf > md.log` leaves this job's log in md.log, as NAMD does.
        if log_path != (default_path := Path(f"{self._prefix}.log")):
            self._streams.open(log_path).mirror_descriptor = find_log_redirection(default_path)

    def _open_gromacs_files(self) -> None:
        plan, self._trajectories, self._dhdl = self.plan, [], []
        if plan.lambdas is not None and ".dhdl.xvg" in self._paths:
            path, dynamics = self._paths[".dhdl.xvg"], self._piston.dynamics
            self._dhdl = [DhdlWriter(path, plan.lambdas, plan.dhdl, dynamics, self._system_digest)]
        if ".xtc" in self._paths:
            compressed = TrajectoryWriter(
                self._paths[".xtc"],
                self._system,
                interval=plan.compressed_interval,
                precision=plan.compressed_precision,
                atoms=plan.compressed_atoms,
                wrapping=plan.wrapping,
            )
            self._trajectories.append(compressed)
        if ".trr" in self._paths:
            intervals = (plan.position_interval, plan.velocity_interval, plan.force_interval)
            self._add_trajectory(self._paths[".trr"], ".trr", *intervals)

    def _open_namd_files(self) -> None:
        plan, self._trajectories, self._cells, self._restarts = self.plan, [], [], []
        paths, window, self._windows = self._paths, plan.window, []
        if self.restart_prefix is not None:
            prefix = str(self.restart_prefix)
            self._restarts.append(
                RestartWriter(
                    prefix, plan, self._system, self._piston, self._inputs, self._rotating
                )
            )
        dcd_intervals = {
            ".dcd": (plan.position_interval, 0, 0),
            ".veldcd": (0, plan.velocity_interval, 0),
            ".forcedcd": (0, 0, plan.force_interval),
        }
        for suffix in filter(paths.__contains__, dcd_intervals):
            self._add_trajectory(paths[suffix], ".dcd", *dcd_intervals[suffix])
        if ".xst" in paths:
            self._cells = [CellWriter(paths[".xst"], plan.cell_interval, self._piston)]
        if window and window.ending in paths:
            kind = FepWriter if window.method == "FEP" else TiWriter
            path, dynamics = paths[window.ending], self._piston.dynamics
            self._windows = [kind(path, window, dynamics, self._system_digest)]

    def _add_trajectory(
        self, path: RunPath, suffix: str, positions: int, velocities: int, forces: int
    ) -> None:
        writer = TrajectoryWriter(
            path,
            self._system,
            interval=positions,
            velocity_interval=velocities,
            force_interval=forces,
            wrapping=self.plan.wrapping,
            with_box=self.plan.cell_in_frames,
            fep_lambda=0.0 if self.plan.lambdas is None else self.plan.lambdas.fep_lambda,
            suffix=suffix,
        )
        self._trajectories.append(writer)
