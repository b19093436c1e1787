"""Typed access to an mdp file's values, with errors that name the keyword and its line."""

import difflib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from jostle.decks.deck import Keyword
from jostle.decks.gromacs.keywords import (
    DEFAULTS,
    DORMANT_FAMILY,
    DORMANT_REASON,
    RENAMED,
    RUN_SWITCHES,
    SWITCHES,
    WITHOUT_EFFECT,
    Switch,
)
from jostle.decks.values import KeywordValues
from jostle.formats.input_warnings import report_warning
from jostle.formats.mdp import Entry, fold, read_mdp
from jostle.formats.text import Place, quoted
from jostle.model.errors import InputError

# Within these, the powers that planning takes of a setting do not overflow.
_MIN_DIVISOR, _MAX_MAGNITUDE = 1e-24, 1e20
_DIVISORS = ("rcoulomb", "rvdw", "fourierspacing", "epsilon-r")
# A number below this underflows in grompp's single precision, and counts as 0.
_MIN_MAGNITUDE = 1e-45
_RUN_ONLY = "This would stop a run, but does not change the energy:"
_NAMES = {fold(name): name for name in (*DEFAULTS, *SWITCHES, *WITHOUT_EFFECT)} | {
    fold(old): new for old, new in RENAMED.items()
}


class Options(KeywordValues):
    """An mdp file's settings, over GROMACS's defaults. It remembers which have been read.

    A fault is raised at once, unless the file is being checked. Then it is kept, its keyword
    takes the default, and reading goes on.

    Attributes:
        notes: remarks for the log, which the translation adds to.
        errors: in a check, the faults that belong to no line of this file.
    """

    def __init__(self, path: Path, *, single_point: bool = False, checking: bool = False) -> None:
        self.notes: list[str] = []
        self.errors: list[InputError] = []
        self._path, self.single_point, self._checking = path, single_point, checking
        self._lines = read_mdp(path)
        self._entries: dict[str, Entry] = {}
        self._read: set[str] = set()
        self._faults: dict[int | None, InputError] = {}
        if not self._lines:
            raise InputError("The file has no settings.", "Give at least nsteps.", file=path)
        for entry in self._lines:
            if entry.value:
                self.attempt(partial(self._add, entry), None)
        for name, switch in SWITCHES.items():
            guard = self.for_run if name in RUN_SWITCHES else self.attempt
            guard(partial(self._require_off, name, switch), None)

    def attempt[Value, Other](self, read: Callable[[], Value], fallback: Other) -> Value | Other:
        """Read some settings. A check reads again after each new fault, or gives the `fallback`."""
        notes, faults = len(self.notes), len(self._faults)
        while True:
            try:
                return read()
            except InputError as error:
                if not self._checking:
                    raise
                del self.notes[notes:]
                is_here = error.file == self._path
                if is_here and error.line is not None and error.line not in self._faults:
                    self._faults[error.line] = error
                    continue
                # A later complaint about this file only follows from the default that stood in.
                if not is_here or (error.line is None and len(self._faults) == faults):
                    self.errors.append(error)
                return fallback

    def for_run[Value, Other](self, read: Callable[[], Value], fallback: Other) -> Value | Other:
        """Read settings that cannot change the first step's energy.

        If only that step is wanted, a fault in them gives a note and the `fallback`.
        """
        try:
            return self.attempt(read, fallback)
        except InputError as error:
            if not self.single_point:
                raise
            cause = error.cause
        self.notes.append(f"{_RUN_ONLY} {cause}")
        return fallback

    def refuse(self, error: InputError) -> None:
        """Raise an error that points at a line, or in a check keep it."""
        if not self._checking:
            raise error
        self._faults.setdefault(error.line, error)

    def warn(self, name: str, cause: str, remedy: str) -> None:
        """Report a warning about the keyword `name`, which stops a run unless it is allowed."""
        report_warning(self.error(name, cause, remedy))

    def warn_for_run(self, name: str, cause: str, remedy: str) -> None:
        """Like `warn`, for a setting that cannot change the first step's energy."""
        if self.single_point:
            self.notes.append(f"{_RUN_ONLY} {cause}")
        else:
            self.warn(name, cause, remedy)

    def is_faulty(self, *names: str) -> bool:
        """Say whether a check has found a fault in any of these keywords."""
        return any(self.place(name).line in self._faults for name in names)

    def text(self, name: str) -> str:
        """Return a value as it is written."""
        self._read.add(name)
        is_given = name in self._entries and not self.is_faulty(name)
        return self._entries[name].value if is_given else DEFAULTS.get(name, "")

    def words(self, name: str, count: int, meaning: str) -> list[str]:
        """Return a value that is `count` words. `meaning` says why so many."""
        words = self._required(name).split()
        if len(words) != count:
            needed = f"{count} value{'s' * (count != 1)}"
            raise self.error(name, f"{name} needs {needed}, {meaning}, but has {len(words)}.")
        return words

    def numbers(self, name: str, count: int, meaning: str) -> list[float]:
        """Return a value that is `count` numbers."""
        return [self._parse_number(name, word) for word in self.words(name, count, meaning)]

    def number(self, name: str) -> float:
        """Return a value that is one number."""
        return self._parse_number(name, self._required(name))

    def integer(self, name: str, least: int | None = 0) -> int:
        """Return a whole number of at least `least`."""
        value = self.place(name).integer(self.text(name), name)
        if least is not None and value < least:
            raise self.error(name, f"{name} must be at least {least}, not {value}.")
        return value

    def choice[Value](self, name: str, meanings: Mapping[str, Value]) -> Value:
        """Return the meaning of a named value, and refuse one that has none."""
        written = fold(self.text(name))
        for word, meaning in meanings.items():
            if fold(word) == written:
                return meaning
        *others, last = meanings
        raise self.unsupported(name, f"Use {', '.join(others)}{' or ' * bool(others)}{last}.")

    def word(self, name: str, *supported: str) -> str:
        """Return whichever of `supported` the value is."""
        return self.choice(name, {word: word for word in supported})

    def flag(self, name: str) -> bool:
        """Return a value that is yes or no."""
        return self.choice(name, {"yes": True, "no": False})

    def unread(self) -> list[str]:
        """Return the keywords that are set, and that nothing has read."""
        return [entry.key for name, entry in self._entries.items() if name not in self._read]

    def keywords(self) -> list[Keyword]:
        """Say what has become of each line."""
        names = {entry.place.line: name for name, entry in self._entries.items()}
        return [self._keyword(entry, names.get(entry.place.line)) for entry in self._lines]

    def place(self, name: str) -> Place:
        """Return the line that sets a keyword, or the file if none does."""
        return self._entries[name].place if name in self._entries else Place(self._path)

    def unsupported(self, name: str, remedy: str) -> InputError:
        """Return the error for a value that cannot be honoured."""
        key = self._entries[name].key if name in self._entries else name
        return self.error(name, f"{key} = {self.text(name)} is not supported.", remedy)

    def _blamed(self, name: str, cause: str) -> str:
        return f"{name}: {cause}"

    def _parse_number(self, name: str, word: str) -> float:
        value = self.place(name).number(word, name)
        if abs(value) > _MAX_MAGNITUDE:
            cause = f"{name} must be at most {_MAX_MAGNITUDE:g} in magnitude; got {word}."
            raise self.error(name, cause)
        if name in _DIVISORS and 0 < value < _MIN_DIVISOR:
            cause = f"{name} must be at least {_MIN_DIVISOR:g} in magnitude; got {word}."
            raise self.error(name, cause)
        return value if abs(value) >= _MIN_MAGNITUDE else 0.0

    def _required(self, name: str) -> str:
        if not self.text(name):
            raise self.error(name, f"{name} is needed, but is not set.", "Add it to the file.")
        return self.text(name)

    def _keyword(self, entry: Entry, name: str | None) -> Keyword:
        described = partial(
            Keyword, entry.key, value=entry.value, file=self._path, line=entry.place.line
        )
        if fault := self._faults.get(entry.place.line):
            return described("unsupported", reason=f"{fault.cause} {fault.remedy or ''}".strip())
        if name is None:
            return described("ignored", reason="It has no value, so the default holds.")
        if name in self._read:
            return described("honoured")
        if name in DEFAULTS:
            return described("ignored", reason="The other settings leave it nothing to do.")
        return described("ignored", reason=WITHOUT_EFFECT.get(name, DORMANT_REASON))

    def _add(self, entry: Entry) -> None:
        name = _identify(entry)
        if name in self._entries:
            first = self._entries[name]
            raise entry.place.error(
                f"{entry.key} is set twice: line {first.place.line} has {first.key} too.",
                "Remove one of the two lines.",
            )
        self._entries[name] = entry

    def _require_off(self, name: str, switch: Switch) -> None:
        words = self.text(name).split() if name in self._entries else []
        if not all(_is_off(word, switch.off) for word in words[: switch.deciding_words]):
            raise self.error(
                name,
                f"{name} = {self.text(name)} asks for {switch.feature}, which is not supported.",
                switch.remedy,
            )


def _identify(entry: Entry) -> str:
    if name := _NAMES.get(fold(entry.key)):
        return name
    dashed = entry.key.lower().replace("_", "-")
    if DORMANT_FAMILY.fullmatch(dashed):
        return dashed
    close = difflib.get_close_matches(fold(entry.key), _NAMES, n=1)
    raise entry.place.error(
        f"There is no mdp keyword {quoted(entry.key)}.",
        f"Did you mean {_NAMES[close[0]]}?" if close else "Remove the line.",
    )


def _is_off(word: str, off: str) -> bool:
    try:
        return float(word) == float(off)
    except ValueError:
        return word.lower() in (("no", "false") if off == "no" else (off,))
