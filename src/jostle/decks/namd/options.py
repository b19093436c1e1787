"""Typed access to a NAMD deck's settings, with errors that name the keyword and its line."""

import difflib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jostle.decks.namd import keywords
from jostle.decks.values import KeywordValues
from jostle.formats.text import Place, quoted
from jostle.model.arrays import Floats
from jostle.model.errors import InputError

STEP_0_WORKS = "jostle energy still gives the deck's first step."

_NAMES = {name.lower(): name for name in keywords.KNOWN} | {
    alias.lower(): name for alias, name in keywords.ALIASES.items()
}
_WITH_UNIT = re.compile(r"(?P<number>\S*[0-9.])\s*(?P<unit>[A-Za-z]+)")
_FLAGS = dict.fromkeys(("on", "yes", "true", "1"), True) | dict.fromkeys(
    ("off", "no", "false", "0"), False
)


@dataclass(frozen=True)
class Entry:
    """A keyword or a command, as one line of a deck gives it."""

    name: str
    value: str
    place: Place

    @property
    def is_on(self) -> bool:
        """Whether the value is anything but off or zero."""
        try:
            return float(self.value) != 0
        except ValueError:
            return _FLAGS.get(self.value.lower(), True)


class Refusal(InputError):
    """A keyword or command that cannot be followed, whatever has happened before it."""

    def __init__(self, entry: Entry, cause: str, remedy: str | None = None) -> None:
        super().__init__(cause, remedy, file=entry.place.file, line=entry.place.line)
        self.entry = entry


def give_up(refusal: Refusal) -> None:
    """Raise a refusal."""
    raise refusal


def identify(key: str, place: Place) -> str:
    """Return the usual spelling of a keyword, or refuse a word that is none."""
    if name := _NAMES.get(key.lower()):
        return name
    names = _NAMES | {name: name for name in ("run", "minimize", "set", "source", "print")}
    close = difflib.get_close_matches(key[:80].lower(), names, n=1)
    raise Refusal(
        Entry(key[:80], "", place),
        f"There is no NAMD keyword or command {quoted(key)}.",
        f"Did you mean {names[close[0]]}?" if close else "Remove it, or start a comment with #.",
    )


class Options(KeywordValues):
    """A deck's settings, over NAMD's defaults. It remembers which have been read.

    Attributes:
        folder: what relative paths start from.
        notes: remarks for the log, which the translation adds to.
        read: the keywords whose values have been asked for.
    """

    def __init__(self, deck: Path) -> None:
        self.folder = deck.parent
        self.notes: list[str] = []
        self._deck = deck
        self._entries: dict[str, list[Entry]] = {}
        self.read: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def add(self, entry: Entry) -> None:
        """Set a keyword. Like NAMD, refuse most of them a second time."""
        name = entry.name
        if name in self and name not in keywords.REPEATABLE:
            raise Refusal(
                entry,
                f"{name} is set twice: {self.place(name)} sets it too.",
                "Remove one of the two.",
            )
        self._entries.setdefault(name, []).append(entry)

    def change(self, entry: Entry) -> None:
        """Give a keyword a new value."""
        self._entries[entry.name] = [entry]

    def remove(self, name: str) -> None:
        """Forget a keyword."""
        del self._entries[name]

    def entries(self) -> list[Entry]:
        """Return the lines that give the current values."""
        return [entry for entries in self._entries.values() for entry in entries]

    def written(self, name: str) -> str | None:
        """Return what the deck gives for a keyword, without counting it as read."""
        return self._entries[name][-1].value if name in self else None

    def text(self, name: str) -> str:
        """Return a value as it is written, and refuse a deck that lacks one with no default."""
        self.read.add(name)
        if value := self.written(name) or keywords.DEFAULTS.get(name):
            return value
        raise self.error(name, f"{name} is needed, but is not set.", "Add it to the deck.")

    def number(self, name: str) -> float:
        """Return a value that is one number, in NAMD's unit unless it names another."""
        text, factor = self.text(name), 1.0
        if match := _WITH_UNIT.fullmatch(text):
            units = keywords.UNITS.get(name, {})
            if match["unit"].lower() in units:
                text, factor = match["number"], units[match["unit"].lower()]
        return self._number(name, text) * factor

    def integer(self, name: str, least: int = 0) -> int:
        """Return a whole number of at least `least`."""
        return whole_number(self.text(name), name, self.place(name), least)

    def vector(self, name: str) -> Floats:
        """Return three numbers, which commas may separate."""
        words = self.text(name).replace(",", " ").split()
        if len(words) != 3:
            raise self.error(name, f"{name} needs three numbers, not {quoted(self.text(name))}.")
        return np.array([self._number(name, word) for word in words])

    def choice[Value](self, name: str, meanings: Mapping[str, Value]) -> Value:
        """Return the meaning of a named value, and refuse one that has none."""
        for word, meaning in meanings.items():
            if word.lower() == self.text(name).lower():
                return meaning
        raise self.unsupported(name, f"Use {' or '.join(meanings)}.")

    def flag(self, name: str) -> bool:
        """Return a value that is on or off."""
        if (value := _FLAGS.get(self.text(name).lower())) is None:
            raise self.error(name, f"{name} must be on or off, not {quoted(self.text(name))}.")
        return value

    def is_on(self, name: str) -> bool:
        """Say whether the deck gives a keyword any value but off or zero, without reading it."""
        return name in self and self._entries[name][-1].is_on

    def is_effectively_on(self, name: str) -> bool:
        """Return `is_on` for the deck's value of a keyword, or else for its default."""
        value = self.written(name) or keywords.DEFAULTS.get(name) or "off"
        return Entry(name, value, self.place(name)).is_on

    def path(self, name: str) -> Path:
        """Return the file that a keyword names, which must exist."""
        return self.paths(name)[0]

    def paths(self, name: str) -> list[Path]:
        """Return the files of a keyword that may be repeated."""
        self.text(name)
        paths = [self.folder / entry.value for entry in self._entries[name]]
        for path, entry in zip(paths, self._entries[name], strict=True):
            if not (os.access(path, os.R_OK) and path.is_file()):
                raise entry.place.error(
                    f"{name} names {path}, which is missing or cannot be read.",
                    "A deck's paths start from its own folder.",
                )
        return paths

    def lacking(self, features: Mapping[str, keywords.Feature]) -> list[Refusal]:
        """Return a refusal for each of `features` that the deck turns on."""
        given = [name for name in self._entries if name in features]
        self.read.update(given)
        return [
            self.refusal(
                name,
                f"{name} {self.text(name)[:80]} asks for {features[name].description}, "
                "which is not supported.",
                "Turn it off to go on without it."
                + (f" {STEP_0_WORKS}" if name in keywords.DYNAMICS else ""),
            )
            for name in filter(self.is_on, given)
        ]

    def refuse_both(self, first: str, second: str) -> None:
        """Refuse a deck that turns on two rivals, at the line of the first."""
        if self.is_on(first) and self.is_on(second):
            raise self.error(first, f"{first} and {second} exclude each other.", "Turn one off.")

    def needs_cell(self, name: str) -> InputError:
        """Return the error for a keyword that is on in a system with no cell."""
        remedy = "Give the three cellBasisVectors, or an extendedSystem file that has them."
        return self.error(name, f"{name} needs a periodic cell.", remedy)

    def place(self, name: str) -> Place:
        """Return the line that sets a keyword, or the deck if none does."""
        return self._entries[name][-1].place if name in self else Place(self._deck)

    def refusal(self, name: str, cause: str, remedy: str | None = None) -> Refusal:
        """Return the error for a keyword that NAMD would honour, and Jostle cannot."""
        return Refusal(Entry(name, self.written(name) or "", self.place(name)), cause, remedy)

    def unsupported(self, name: str, remedy: str) -> Refusal:
        """Return the error for a value that cannot be honoured."""
        return self.refusal(name, f"{name} {self.text(name)[:80]} is not supported.", remedy)

    def _number(self, name: str, word: str) -> float:
        value = self.place(name).number(word, name)
        if value and not 1e-30 <= abs(value) <= 1e30:
            raise self.error(name, f"{name} cannot be as extreme as {quoted(word)}.")
        return value


def whole_number(word: str, meaning: str, place: Place, least: int = 0) -> int:
    """Read a whole number, which Tcl's arithmetic may have written as 500.0 or 1e+06."""
    value = place.number(word, meaning)
    if value != int(value) or not least <= value <= 2**53:
        raise place.error(f"{meaning} must be a whole number of at least {least}, not {word}.")
    return int(value)
