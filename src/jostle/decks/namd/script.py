"""Follows a deck's commands: it keeps the settings, and hands on what acts on the simulation."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from jostle.decks.namd import commands
from jostle.decks.namd.keywords import REPEATABLE
from jostle.decks.namd.listener import Listener
from jostle.decks.namd.options import Entry, Options, Refusal, give_up, identify
from jostle.decks.namd.tcl import evaluate
from jostle.formats.text import Place

_ANSWERS = {"numpes": "1", "numnodes": "1", "numphysicalnodes": "1"}
_ACTIONS = {name.lower(): name for name in commands.ACTIONS}
_UNSUPPORTED = {name.lower() for name in commands.UNSUPPORTED}
# A script may turn these off and on again, but not on for the first time.
_ON_FROM_THE_START = ("langevin", "alch")
# Even a trusted deck, which has no time limit, must not go round a loop for ever without a run.
_MOST_COMMANDS = 100_000


@dataclass(frozen=True)
class Action:
    """A command for the simulation. Once that has started, `firsttimestep` is one too."""

    name: str
    arguments: list[str]
    place: Place

    @property
    def entry(self) -> Entry:
        """The command as a line of the deck."""
        return Entry(self.name, " ".join(self.arguments), self.place)


class Script:
    """A deck that is being evaluated, one action at a time.

    `refuse` is given each keyword and command that cannot be followed. If it returns, the deck
    goes on without that one.

    Attributes:
        options: the settings so far.
        action: what the deck is waiting for; None once it has ended.
        started: the command that started the simulation, if one has.
        callback: the Tcl procedure that wants the energies after each run, or "".
        entries: for each line, the first keyword or command of each name that it has given.
        replica: its number in an ensemble, and their count.
        has_exited: whether the deck has ended by calling `exit`.
    """

    def __init__(
        self,
        deck: Path,
        listener: Listener,
        *,
        trusted: bool,
        refuse: Callable[[Refusal], None] = give_up,
        replica: tuple[int, int] = (0, 1),
    ) -> None:
        self.options, self.replica = Options(deck), replica
        self.action: Action | None = None
        self.started: Place | None = None
        self.callback, self.has_exited = "", False
        self.entries: dict[tuple[str, Place], Entry] = {}
        self._listener, self._refuse = listener, refuse
        self._commands, self._count = evaluate(deck, listener, trusted=trusted), 0
        self._home = self._folder = deck.parent
        self._started_on: list[str] = []

    def begin(self) -> Self:
        """Follow the deck as far as the command that starts its simulation."""
        self._advance(None)
        self._home = self._folder
        self._started_on = list(filter(self.options.is_on, _ON_FROM_THE_START))
        self.options.folder = self._folder
        if "cwd" in self.options:
            self.options.folder /= self.options.text("cwd")
        return self

    def answer(self, result: str = "") -> None:
        """Give the waiting action its result, and go on to the next."""
        assert self.action is not None
        if self.action.name in ("run", "minimize") and self.action.arguments[-1:] != ["0"]:
            self._count = 0
        self._advance(result)

    def close(self) -> None:
        """End the deck where it is."""
        self.action = None
        self._commands.close()

    def require_home(self, place: Place) -> None:
        """Refuse to write anything while `cd` has changed the meaning of the outputs' names."""
        if self._folder.resolve() != self._home.resolve():
            raise place.error(
                f"The deck has moved to {self._folder} since its simulation started.",
                "Go back with cd first, and put the folder in the outputs' names.",
            )

    def _advance(self, result: str | None) -> None:
        self.action = None
        try:
            while self.action is None and not self.has_exited:
                line = next(self._commands) if result is None else self._commands.send(result)
                try:
                    result = self._command(*line)
                except Refusal as refusal:
                    self._refuse(refusal)
                    result = ""
        except StopIteration:
            pass
        finally:
            if self.action is None:
                self.close()

    def _command(self, words: list[str], place: Place) -> str:
        """Act on a keyword or on one of NAMD's commands, and return its result."""
        self._count += 1
        if self._count > _MOST_COMMANDS:
            raise place.error(
                f"The deck has given over {_MOST_COMMANDS:,} commands without taking a step.",
                "Look for a loop that never ends.",
            )
        name, arguments = words[0].lower(), _before_comment(words[1:])
        if any("\0" in word for word in arguments):
            raise place.error(f"The value of {words[0][:80]} is not plain text.")
        match name, arguments:
            case "print", _:
                self._listener.show(" ".join(words[1:]))
            case "abort", _:
                raise place.error(f"The deck aborts: {' '.join(words[1:])}")
            case "exit", _:
                self._exit(arguments, place)
            case "cd", [folder]:
                self._folder = Path(folder)
            case "stdout", _:
                self.options.notes.append("The command stdout has no effect.")
            case "isset", [key]:
                return str(int(identify(key, place) in self.options))
            case "istrue", [key]:
                return str(int(self.options.is_effectively_on(identify(key, place))))
            case (("param" | "config"), [key, *values]):
                return self._keyword(key, values, place)
            case "output", ["withforces" | "onlyforces" as kind, _]:
                entry = Entry(name, " ".join(arguments), place)
                raise Refusal(entry, f"output {kind} is not supported.", "Use forceDCDfreq.")
            case "callback", _:
                self.callback = " ".join(arguments)
                self._record(Entry(name, self.callback, place))
            case _ if name in _ACTIONS:
                self.action = Action(_ACTIONS[name], arguments, place)
                self.started = self.started or place
                self._record(self.action.entry)
            case _ if name in _ANSWERS:
                return _ANSWERS[name]
            case "myreplica" | "numreplicas", _:
                return str(self.replica[name == "numreplicas"])
            case _ if name in _UNSUPPORTED:
                entry = Entry(words[0], " ".join(arguments), place)
                raise Refusal(entry, f"The command {words[0]} is not supported.", "Remove it.")
            case _:
                return self._keyword(words[0], arguments, place)
        return ""

    def _keyword(self, key: str, values: list[str], place: Place) -> str:
        """Set a keyword, or return its value if none is given."""
        key, equals, attached = key.partition("=")
        name = identify(key, place)
        value = " ".join([attached, *values]).strip()
        if not equals:
            value = value.removeprefix("=").strip()
        entry = Entry(name, value, place)
        if self.started and name == "firsttimestep":
            self.action = Action(name, value.split(), place)
        elif not value:
            if (current := self.options.written(name)) is None:
                raise place.error(f"{name} has no value.")
            return current
        elif self.started:
            self._change(entry)
        else:
            self.options.add(entry)
        if value:
            self._record(entry)
        return ""

    def _change(self, entry: Entry) -> None:
        name, options = entry.name, self.options
        # The same name may stand for a file that has been rewritten.
        is_file = name in REPEATABLE or name == "consForceFile"
        if entry.value == options.written(name) and not is_file:
            return
        if name not in commands.CHANGEABLE:
            raise Refusal(
                entry,
                f"{name} cannot be changed once the simulation has started, at {self.started}.",
                "Set it before that line, or give each stage a deck of its own.",
            )
        if need := self._unmet_need(entry):
            raise Refusal(entry, f"Here, {name} {entry.value[:80]} needs {need}.")
        options.change(entry)

    def _unmet_need(self, entry: Entry) -> str | None:
        """Name what a change needs from the start of the simulation, if the deck lacks that."""
        if entry.name in _ON_FROM_THE_START and entry.is_on and entry.name not in self._started_on:
            return f"{entry.name} to be on when the simulation starts"
        if entry.name == "timestep" and any(map(self.options.is_on, ("SMD", "reassignIncr"))):
            return "SMD and reassignIncr to be off, since their rates are given per step"
        if entry.name == "fixedAtoms" and entry.is_on != self.options.is_on("fixedAtoms"):
            if entry.is_on:
                return "to come before the simulation starts"
            if not self.options.is_on("fixedAtomsForces"):
                return "fixedAtomsForces to be on when the simulation starts"
        return None

    def _record(self, entry: Entry) -> None:
        self.entries.setdefault((entry.name, entry.place), entry)

    def _exit(self, arguments: list[str], place: Place) -> None:
        if arguments not in ([], ["0"]):
            raise place.error(f"The deck exits with the status {' '.join(arguments)}.")
        if not self.started:
            self.options.notes.append(f"The deck exits at {place}, before any run.")
        self.has_exited = True


def _before_comment(words: list[str]) -> list[str]:
    """Drop a comment that starts with a bare #, which Tcl has taken for more words."""
    ends = (index for index, word in enumerate(words) if word.startswith("#") and "\n" not in word)
    return words[: next(ends, None)]
