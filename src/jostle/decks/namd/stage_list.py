"""Lists the stages of a deck, with no simulation and no side effects."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from jostle.decks.deck import Deck
from jostle.decks.namd.rehearsal import Rehearsal, Unrehearsable
from jostle.decks.namd.script import Script
from jostle.decks.namd.stages import Stages
from jostle.decks.namd.translation import Translation
from jostle.formats.input_warnings import collect_warnings
from jostle.model.errors import InputError


class ListedStage(NamedTuple):
    """A run or a minimisation, and the step at which it starts.

    Attributes:
        is_certain: nothing before it has depended on a simulation's result or a side effect.
    """

    deck: Deck
    first_step: int
    is_certain: bool


class _StageRecorder(Rehearsal):
    def __init__(self) -> None:
        super().__init__([], allow_exec=True)
        self.stages: list[ListedStage] = []
        self._is_certain = True

    def guess(self) -> None:
        super().guess()
        self._is_certain = False

    def perform(self, stage: Deck) -> None:
        self.stages.append(ListedStage(stage, self.step, self._is_certain))
        super().perform(stage)


def list_stages(path: Path) -> list[ListedStage]:
    """Return the deck's stages, up to any error or any command whose result cannot be predicted."""
    recorder = _StageRecorder()
    script = Script(path, recorder, trusted=False)
    try:
        # Loading the deck has reported its warnings, and `max_warnings` has allowed them.
        with closing(script), collect_warnings():
            options = script.begin().options
            recorder.start(options.integer("firsttimestep"))
            Stages(script, Translation(options), recorder).follow()
    except (InputError, Unrehearsable):
        pass  # a deck that cannot be run still has the energy of its first step
    return recorder.stages
