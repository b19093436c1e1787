"""Which files a run writes, how often, and with which atoms."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from jostle.formats.xdr import DEFAULT_XTC_PRECISION
from jostle.model.alchemy import DualTopology
from jostle.output.gromacs.lambdas import DhdlPlan, LambdaTable
from jostle.output.molecules import Wrapping


@dataclass(frozen=True, kw_only=True)
class WindowPlan:
    """How a stage's alchemical samples are written in NAMD's style.

    Attributes:
        topology: for its schedule of couplings.
        temperature: the thermostat's, in K.
        interval: the steps between the rows of the file; 0 for no file.
        turn: the steps after which FEP turns from one of two foreign states to the other.
        path: the name that the deck gives in place of the prefix with `ending`.
        equilibration: the steps after which the means start anew.
        has_means: whether FEP's rows have the running mean and free energy.
    """

    method: Literal["FEP", "TI"]
    topology: DualTopology
    temperature: float
    interval: int
    turn: int
    path: Path | None = None
    equilibration: int = 0
    has_means: bool = True

    @property
    def ending(self) -> str:
        """That of the file's default name."""
        return f".{self.method.lower()}"


@dataclass(frozen=True, kw_only=True)
class OutputPlan:
    """What to write, and how often. Intervals are in steps, and 0 is never.

    Attributes:
        style: whose files to write. "gromacs" means TRR, XTC, edr and gro; "namd" means DCD, xst,
            coor, vel, xsc and NAMD's lines in the log.
        prefix: the start of each output's path, if the deck gives one.
        position_interval, velocity_interval, force_interval: for the full-precision trajectories.
        compressed_interval: for the compressed trajectory of positions.
        compressed_precision: compressed positions are rounded to 1/precision nm.
        compressed_atoms: the atoms of the compressed trajectory; None for all.
        temperature_groups: names for `Energies.temperatures`.
        lambdas: the states of a transformation, by which dH/dλ and ΔH are labelled.
        cell_interval: for the table of cells.
        pressure_interval, timing_interval, steering_interval: for those lines of the log.
        position_path, velocity_path, force_path, cell_path, restart_prefix: names that the deck
            gives in place of those made from the prefix.
        cell_in_frames: whether DCD frames of positions hold the cell.
        restart_interval: for the files that NAMD restarts from.
        keep_restarts: put the step in their names, so that none replaces the last.
        binary_final, binary_restart: write coor and vel files as doubles, not as pdb.
        window: for NAMD's FEP or TI output.
    """

    style: Literal["gromacs", "namd"] = "gromacs"
    prefix: Path | None = None
    wrapping: Wrapping = field(default_factory=Wrapping)
    log_interval: int = 0
    energy_interval: int = 0
    position_interval: int = 0
    velocity_interval: int = 0
    force_interval: int = 0

    compressed_interval: int = 0
    compressed_precision: float = DEFAULT_XTC_PRECISION
    compressed_atoms: tuple[int, ...] | None = None
    temperature_groups: tuple[str, ...] = ()
    lambdas: LambdaTable | None = None
    dhdl: DhdlPlan = field(default_factory=DhdlPlan)

    cell_interval: int = 0
    pressure_interval: int = 0
    timing_interval: int = 0
    steering_interval: int = 0
    position_path: Path | None = None
    velocity_path: Path | None = None
    force_path: Path | None = None
    cell_path: Path | None = None
    cell_in_frames: bool = True
    restart_prefix: Path | None = None
    restart_interval: int = 0
    keep_restarts: bool = False
    binary_final: bool = True
    binary_restart: bool = True
    window: WindowPlan | None = None
