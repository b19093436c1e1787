"""Follows a deck's actions. Those that a checkpoint has behind it are passed over."""

import logging
import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from jostle.decks.deck import Deck
from jostle.jobs.bookmark import Bookmark, energies_from_json, energies_to_json
from jostle.jobs.checkpoints import ANOTHER_RUN, Checkpoints
from jostle.jobs.controls import Controls, Outcome
from jostle.jobs.description import (
    describe_stage,
    describe_start,
    describe_system,
    drop_outdated_settings,
    find_change,
)
from jostle.jobs.live import LiveSimulation
from jostle.jobs.lock import hold_prefix
from jostle.jobs.session import Session
from jostle.jobs.start import starts_from_own_output
from jostle.model.dynamics import Dynamics
from jostle.model.errors import InputError
from jostle.model.nonbonded import Nonbonded
from jostle.model.results import Energies
from jostle.model.state import State
from jostle.model.system import System
from jostle.output.files import list_existing
from jostle.output.gromacs.edr import has_mesh_columns
from jostle.output.resumable import Streams
from jostle.simulation import Simulation

_log = logging.getLogger("jostle")

_Action = Callable[[Session], Any]


def run_deck(deck: Deck, prefix: str, controls: Controls | None = None) -> Outcome:
    """Run all of a deck, and write its outputs and checkpoints to paths that start with `prefix`.

    Raises:
        RunStopped: a signal came, or the time was up. The checkpoint is on the disk.
    """
    controls = controls or Controls()
    with hold_prefix(prefix), ExitStack() as stack:
        runner = _Runner(deck, prefix, controls, stack)
        if deck.script is None:
            runner.perform(deck)
        else:
            try:
                deck.script(runner)
            except InputError:
                controls.stop.check_signals()  # one may have killed the script's interpreter
                raise
        return runner.finish()


class _Runner:
    """The `Driver` of a run. It touches no file until there is something new to do."""

    def __init__(self, deck: Deck, prefix: str, controls: Controls, stack: ExitStack) -> None:
        self._prefix, self._controls, self._stack = prefix, controls, stack
        self._is_script = deck.script is not None
        self._checkpoints = Checkpoints(
            prefix, deck.system, controls.checkpoint_minutes, controls.inputs
        )
        found = self._find() if controls.resume else None
        state, self._place = found or (None, Bookmark(first_step=deck.dynamics.first_step))
        self._first_step = deck.dynamics.first_step
        self._require_same_system(deck, state)
        # The journal's settings of the stages so far, each laid over the last.
        self._settings: dict[str, str] = {}
        self._saved_step = None if state is None else state.step
        self._live = LiveSimulation(deck, self._make_simulation, state)
        self._session: Session | None = None
        self._count, self._stages, self.step = 0, 0, deck.dynamics.first_step
        # What a finished run did after its checkpoint. It is done again if the deck has grown.
        self._passed_over: list[tuple[str, _Action, dict[str, Any]]] = []

    def renumber(self, step: int) -> None:
        self._act(
            "renumber",
            lambda session: session.renumber(step),
            arguments={"new step number": str(step)},
        )

    def perform(self, stage: Deck) -> None:
        length, place = self._length(stage), self._place
        settings = describe_stage(stage)
        if self._session is None:
            length = self._resumed_length(length)
            if self._count < place.action:
                self._require_as_done(length, settings)
        is_between_stages = self._passed_over or (place.action and place.stage_start is None)
        if is_between_stages and self._count == len(place.journal):
            self._open()  # with the settings under which the checkpoint was taken
        self._live.adopt(stage, self.step)
        if self._count == place.action and not place.converged and self._steps_done() < length:
            del place.journal[place.action :]  # a stage that had finished has been made longer
        self._stages += 1
        number = self._stages
        if self._count == place.action and self._session is None:
            place.length = length  # for the checkpoint with which the files are opened
        changes = {key: text for key, text in settings.items() if self._settings.get(key) != text}
        self._act(
            "stage", lambda session: session.perform(number, length), length=length, changes=changes
        )
        self._settings |= place.journal[self._count - 1].get("changes", {})

    def draw_velocities(self, temperature: float) -> None:
        self._act(
            "draw",
            lambda session: session.draw_velocities(temperature),
            arguments={"temperature of the drawn velocities": f"{temperature:.9g} K"},
        )

    def scale_velocities(self, factor: float) -> None:
        self._act(
            "scale",
            lambda session: session.scale_velocities(factor),
            arguments={"factor on the velocities": f"{factor:.9g}"},
        )

    def write_state(self, name: str) -> None:
        self._act(
            "write",
            lambda session: session.write_state(name),
            arguments={"output name": Path(name).name},
        )

    def remember(self) -> None:
        self._act("remember", Session.remember)

    def revert(self) -> None:
        self._act("revert", Session.revert)

    def once(self, effect: Callable[[], str]) -> str:
        answer = self._act("effect", lambda session: session.bring_about(effect))
        if self._session is not None:
            self._session.take_snapshot(save=True)  # so that a resumed run does not repeat it
        return str(answer)

    def energies(self) -> Energies:
        return energies_from_json(
            self._act("energies", lambda session: energies_to_json(session.simulation.energies()))
        )

    def finish(self) -> Outcome:
        """End the run, once the deck has no more actions."""
        place = self._place
        if self._session is None and self._count < place.action + (place.stage_start is not None):
            raise self._another_deck("this one ends before the place that it had reached")
        if self._session is None and place.finished:
            _log.info("The run has already finished, at step %d.", self.step)
            files = Streams(Path(self._prefix).parent, place.outputs["files"]).paths
            return Outcome(
                steps=place.steps_before + self._steps_done(), files=list_existing(files)
            )
        return self._open().finish()

    def _make_simulation(
        self, system: System, nonbonded: Nonbonded, dynamics: Dynamics
    ) -> Simulation:
        """Skip the mesh's transforms by energy group, unless a resumed file has their columns."""
        if system.energy_groups:
            files = self._place.outputs.get("files", {}).values()
            system = replace(system, divide_mesh=any(has_mesh_columns(f["notes"]) for f in files))
        return self._controls.make(system, nonbonded, dynamics)

    def _find(self) -> tuple[State, Bookmark] | None:
        """Return the checkpoint to go on from. Runs that exchange must agree on it."""
        exchanges, checkpoints = self._controls.exchanges, self._checkpoints
        latest = math.inf if exchanges is None else exchanges.latest_step(checkpoints.steps())
        if (found := checkpoints.find(latest)) is not None:
            notes, role = found[1].exchanges, "none" if exchanges is None else exchanges.role
            self._require_settings({"exchanges": notes.get("role", "none")}, {"exchanges": role})
            if exchanges is not None:
                exchanges.recall(notes)
        return found

    def _require_same_system(self, deck: Deck, state: State | None) -> None:
        """Refuse another force field or start, unless the start is one of the run's outputs."""
        place, settings, start = self._place, describe_system(deck), describe_start(deck)
        if not place.system_settings:
            place.settings = drop_outdated_settings(place.settings)
        self._require_settings(place.system_settings, settings)
        place.system_settings |= settings
        if any(find_change(stored, start) is None for stored in place.starts):
            return
        if state is not None and place.starts:
            for stored in place.starts:
                if stored["starting positions"] == start["starting positions"]:
                    self._require_settings(stored, start)
            prefix = Path(self._prefix)
            prefixes = [prefix.parent / name for name in place.outputs.get("state_prefixes", ())]
            if not starts_from_own_output(deck.system, state, [prefix, *prefixes]):
                self._require_settings(place.starts[0], start)
        place.starts.append(start)

    def _length(self, stage: Deck) -> int:
        own = stage.steps if stage.minimization is None else stage.minimization.steps
        if (limit := self._controls.steps) is not None:
            return min(own, limit) if self._is_script and own >= 0 else limit
        if own < 0:
            raise InputError("This deck asks for a run with no end.", "Give a length with --steps.")
        return own

    def _resumed_length(self, length: int) -> int:
        """Return a stage's length from its old start, though the deck's first step may have moved.

        That happens to a deck that starts from its own restart files. It asks either for as many
        steps as before, or for those that are left.
        """
        place = self._place
        if place.first_step in (None, self._first_step) or self._count > place.action:
            return length
        if self._controls.steps is not None and not self._is_script:
            return length
        assert place.first_step is not None
        is_done = self._count < place.action
        former = place.journal[self._count].get("length") if is_done else place.length
        if former in (length, length + self._first_step - place.first_step):
            return int(former)
        if former is None and self._stages:
            return length
        raise self._another_deck(
            f"its first step is {place.first_step:,} and this one's {self._first_step:,}, so it is "
            f"not clear where stage {self._stages + 1} should end"
        )

    def _require_as_done(self, length: int, settings: dict[str, str]) -> None:
        """Refuse to pass over a stage that was done in another way."""
        entry, stage = self._place.journal[self._count], f"stage {self._stages + 1}"
        if "changes" in entry:
            self._require_settings(self._settings | entry["changes"], settings, f" of {stage}")
        if (former := entry.get("length", length)) != length:
            raise self._another_deck(
                f"its {stage} is over and was given {former:,} steps, but this one asks for "
                f"{length:,}"
            )

    def _steps_done(self) -> int:
        """Return how far the checkpoint's stage had come."""
        start = self._place.stage_start
        return 0 if start is None or self._saved_step is None else self._saved_step - start

    def _act(self, kind: str, action: _Action, **details: Any) -> Any:
        """Carry out an action, or look up what came of it. Return its answer."""
        place = self._place
        if self._session is None and self._count == place.action:
            self._require_same_stage(kind)
        if self._count == len(place.journal):
            self._record(kind, action, details, self._open())
        elif place.journal[self._count]["kind"] != kind:
            raise self._another_deck(f"the two differ at their action {self._count + 1}")
        else:
            stored = place.journal[self._count].get("arguments", {})
            where = f" at action {self._count + 1}"
            self._require_settings(stored, details.get("arguments", {}), where)
            if self._count >= place.action:
                self._passed_over.append((kind, action, details))
        entry = place.journal[self._count]
        self._count, self.step = self._count + 1, entry["step"]
        return entry["answer"]

    def _record(
        self, kind: str, action: _Action, details: dict[str, Any], session: Session
    ) -> None:
        answer = action(session)
        self._place.journal.append(
            {"kind": kind, "step": session.simulation.step, "answer": answer} | details
        )
        self._place.action += 1

    def _open(self) -> Session:
        if self._session is None:
            del self._place.journal[self._place.action :]
            session = Session(self._live, self._checkpoints, self._place, self._controls)
            self._session = self._stack.enter_context(session.opened(self._prefix))
            while self._passed_over:
                self._record(*self._passed_over.pop(0), session)
        return self._session

    def _require_same_stage(self, kind: str) -> None:
        if self._place.stage_start is not None and kind != "stage":
            raise self._another_deck(f"the two differ at their action {self._count + 1}")
        self._require_settings(self._place.settings, describe_stage(self._live.stage))
        length, done = self._place.length, self._steps_done()
        if self._is_script and length is not None and length < done:
            raise self._another_deck(
                f"its stage {self._stages} has taken {done:,} steps, but this one asks for "
                f"{length:,}"
            )

    def _require_settings(
        self, stored: dict[str, str], settings: dict[str, str], where: str = ""
    ) -> None:
        if (change := find_change(stored, settings, where)) is not None:
            raise self._another_deck(change)

    def _another_deck(self, fault: str) -> InputError:
        cause = f"The checkpoint is of another deck: {fault}."
        return InputError(cause, ANOTHER_RUN, file=self._checkpoints.source)
