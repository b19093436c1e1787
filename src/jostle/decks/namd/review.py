"""Goes through a whole deck without running it, and lists all that would stop it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from jostle.decks.deck import Deck, Keyword
from jostle.decks.dry_run import check_setup
from jostle.decks.namd import keywords
from jostle.decks.namd.listener import Surroundings
from jostle.decks.namd.options import Options, Refusal
from jostle.decks.namd.rehearsal import Rehearsal, Unrehearsable
from jostle.decks.namd.report import describe_keywords, describe_refusal
from jostle.decks.namd.script import Script
from jostle.decks.namd.stages import Stages
from jostle.decks.namd.translation import Translation
from jostle.decks.review import Review
from jostle.model.errors import InputError
from jostle.output.names import check_output_paths


def check_configuration(path: Path, *, allow_exec: bool = False) -> Review:
    """Review a deck. With `allow_exec`, the side effects before its first run do take place."""
    findings, surroundings = _Findings(), Surroundings(allow_exec)
    if allow_exec:
        real = Script(path, surroundings, trusted=True, refuse=findings.add)
        with closing(real), findings.catching():
            real.begin()
    rehearsal = _SetupRehearsal(
        surroundings.outcomes, path, allow_exec=allow_exec, findings=findings
    )
    script = Script(path, rehearsal, trusted=False, refuse=findings.add)
    options, is_translated = script.options, False
    with closing(script), findings.catching():
        try:
            is_translated = _follow(script.begin(), rehearsal, findings)
        except (InputError, Unrehearsable) as error:
            options.notes.append(rehearsal.excuse(error))
    for refusal in options.lacking(keywords.FEATURES):
        findings.add(refusal)
    refused = {(each.name, each.file, each.line): each for each in findings.refused}
    report = describe_keywords(script.entries.values(), options, is_translated=is_translated)
    return Review(
        list(({(each.name, each.file, each.line): each for each in report} | refused).values()),
        list(findings.errors.values()),
        list(dict.fromkeys(options.notes)),
    )


class _Findings:
    """The keywords that have been refused, and each other error once."""

    def __init__(self) -> None:
        self.refused: list[Keyword] = []
        self.errors: dict[str, InputError] = {}

    def add(self, error: InputError) -> None:
        if isinstance(error, Refusal):
            self.refused.append(describe_refusal(error))
        else:
            self.errors[str(error)] = error

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.add(error)

    def insisting[Value](self, options: Options, translate: Callable[[], Value]) -> Value | None:
        """Translate, and try again without each keyword that is refused. None is failure."""
        removed: list[str] = []
        while True:
            try:
                return translate()
            except InputError as error:
                if not any(error.cause.startswith(f"{name} is needed") for name in removed):
                    self.add(error)
                if not isinstance(error, Refusal) or error.entry.name not in options:
                    return None
                options.remove(error.entry.name)
                removed.append(error.entry.name)


class _SetupRehearsal(Rehearsal):
    """Also sets up the simulation of each stage that differs in kind from the earlier ones."""

    def __init__(
        self, outcomes: Sequence[str], path: Path, *, allow_exec: bool, findings: _Findings
    ) -> None:
        super().__init__(outcomes, allow_exec=allow_exec, refuse=findings.add)
        self._findings, self._default_prefix = findings, path.stem
        self._checked_kinds: set[object] = set()

    def perform(self, stage: Deck) -> None:
        super().perform(stage)
        with self._findings.catching(), self.pause_clock():
            check_output_paths(stage.output, self._default_prefix)
        kind = _get_stage_kind(stage)
        # A refused keyword has been replaced by its default, which may cause spurious errors.
        if kind not in self._checked_kinds and not self._findings.refused:
            self._checked_kinds.add(kind)
            with self.pause_clock():
                check_setup(stage)


def _get_stage_kind(stage: Deck) -> object:
    """Return a hashable summary of the features that a script can turn on or off."""
    system, dynamics = stage.system, stage.dynamics
    parts = (*system.forces, system.fixed, system.alchemy, dynamics.barostat, *dynamics.thermostats)
    return (*map(type, parts), dynamics.barostat and dynamics.barostat.shape, dynamics.timestep)


def _follow(script: Script, rehearsal: Rehearsal, findings: _Findings) -> bool:
    """Take a deck from its first action to its end. Say whether its settings were translated."""
    options, stages = script.options, None
    rehearsal.start(0)
    translation = findings.insisting(options, lambda: Translation(options))
    if translation and (deck := findings.insisting(options, lambda: translation.stage(options, 0))):
        rehearsal.start(deck.dynamics.first_step)
        stages = Stages(script, translation, rehearsal)
    while action := script.action:
        rehearsal.check_time()
        result = str(rehearsal.step) if action.name == "firsttimestep" else ""
        try:
            result = stages.act(action) if stages else result
        except InputError as error:
            with findings.catching():
                options.notes.append(rehearsal.excuse(error))
        if not stages and script.callback and action.name in ("run", "minimize"):
            rehearsal.guess()
        script.answer(result)
    if stages:
        stages.finish()
    return stages is not None
