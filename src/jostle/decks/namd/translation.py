"""Turns a NAMD deck's settings into stages, and reads the files that they share only once."""

from dataclasses import replace

from jostle.decks.deck import Deck
from jostle.decks.namd.alchemy import AlchemicalGroups, read_method, read_window, read_window_plan
from jostle.decks.namd.atoms import AtomFiles
from jostle.decks.namd.dynamics import read_dynamics, read_start
from jostle.decks.namd.external import CHANGING_FORCES, with_changing_forces, with_lasting_forces
from jostle.decks.namd.nonbonded import read_nonbonded, read_stated_mesh
from jostle.decks.namd.options import Options
from jostle.decks.namd.output import read_output
from jostle.decks.namd.system import read_box, read_system
from jostle.forces.alchemy.limits import require_supported
from jostle.model.minimization import Minimization
from jostle.model.seeds import fresh_seed


class Translation:
    """The system that a deck starts with. A stage shares with the last whatever has not changed."""

    def __init__(self, options: Options) -> None:
        self._files = AtomFiles(options)
        box = read_box(options, self._files.extended)
        self._nonbonded = read_nonbonded(options, box)
        self._stated_mesh = read_stated_mesh(options, self._nonbonded)
        self._seed = options.integer("seed") if "seed" in options else fresh_seed()
        self._groups = groups = (
            AlchemicalGroups(options, self._files) if read_method(options) else None
        )
        system = read_system(options, self._files, box, self._seed, groups)
        is_drawn = "temperature" in options
        self._drawn = (options.not_negative("temperature"), self._seed) if is_drawn else None
        system = with_lasting_forces(options, self._files, system)
        self._lasting = self._system = groups.separate(system) if groups else system
        self._force_settings: list[str | None] = []

    def first_step(self, options: Options) -> Deck:
        """Return a deck with only what the energy depends on."""
        dynamics = read_start(options, self._seed)
        if (settings := list(map(options.written, CHANGING_FORCES))) != self._force_settings:
            self._system = with_changing_forces(
                options, self._files, self._lasting, dynamics.timestep
            )
            self._force_settings = settings
        window, former = read_window(options), self._system.alchemy
        if self._groups and window != (former and former.window):
            alchemy = replace(self._groups.topology, window=window) if window else None
            self._system = replace(self._system, alchemy=alchemy)
            if alchemy is not None:
                with options.blaming("alchVdwShiftCoeff"):  # the groups have refused all else
                    require_supported(self._system, self._nonbonded)
        if (scale := options.not_negative("nonbondedScaling")) != self._nonbonded.scale:
            self._nonbonded = replace(self._nonbonded, scale=scale)
        return Deck(system=self._system, nonbonded=self._nonbonded, dynamics=dynamics, steps=0)

    def stage(self, options: Options, steps: int, *, minimize: bool = False) -> Deck:
        """Return a run, or a minimisation, with the settings as they are now."""
        deck = self.first_step(options)
        dynamics = read_dynamics(options, self._files, deck.system, self._seed)
        descent = Minimization("conjugate-gradient", steps=steps, tolerance=0)
        output = read_output(options, dynamics.energy_interval)
        if not minimize:
            window = read_window_plan(options, deck.system, dynamics, output.log_interval)
            output = replace(output, window=window)
        return replace(
            deck,
            dynamics=dynamics,
            steps=steps,
            minimization=descent if minimize else None,
            output=output,
            drawn=self._drawn,
            stated_mesh=self._stated_mesh,
            checkpoint_interval=options.integer("restartfreq"),
        )
