"""The part of Tcl that needs no Tcl: keywords, `set`, variables, quotes, braces and comments."""

import re
from pathlib import Path

from jostle.decks.namd.listener import Commands
from jostle.formats.text import Place, quoted
from jostle.model.errors import InputError

_TCL_COMMANDS = """
    after append apply array binary break callback catch cd chan clock close concat continue dict
    encoding eof error eval exec expr fconfigure file flush for foreach format gets glob global if
    incr info interp join lappend lassign lindex linsert list llength lmap load lrange lrepeat
    lreplace lreverse lsearch lset lsort namespace open package pid proc puts pwd read regexp regsub
    rename return scan seek socket source split string subst switch tell throw time trace try unset
    uplevel upvar variable while
    """
_SPACE = r"(?:[ \t\v\f]|\\\n)"
_BETWEEN_WORDS = re.compile(rf"{_SPACE}*")
_BETWEEN_COMMANDS = re.compile(rf"(?:{_SPACE}|[\n;]|#(?:\\.|[^\n])*)*", re.DOTALL)
_WORD_END = re.compile(rf"{_SPACE}|[\n;]|\Z")
_QUOTED = re.compile(r'"((?:\\.|[^"\\])*)"', re.DOTALL)
_BARE = re.compile(r"(?:\$\{[^}]*\}|\\[^\n]|\\\Z|[^ \t\v\f\n;\\])+")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_CONTINUATION = re.compile(r"\\\n[ \t]*")
_SUBSTITUTION = re.compile(
    r"\$\{(?P<braced>[^}]*)\}|\$(?P<name>(?:\w|::+)+)(?P<index>\()?"
    r"|\\\n[ \t]*|\\(?P<escaped>.)|\[",
    re.ASCII,
)
_ESCAPES = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
# Doubling a variable on every line would otherwise fill the memory.
_LONGEST_WORD = 1_000_000


def evaluate_plain(text: str, deck: Path) -> Commands:
    """Evaluate a deck as Tcl would, or refuse it where it needs more."""
    return _Evaluation(text, deck).run()


class _Evaluation:
    def __init__(self, text: str, deck: Path) -> None:
        self._text, self._at, self._place = text, 0, Place(deck, 1)
        self._variables: dict[str, str] = {}

    def run(self) -> Commands:
        line, counted = 1, 0
        while self._skip(_BETWEEN_COMMANDS):
            line, counted = line + self._text.count("\n", counted, self._at), self._at
            self._place = Place(self._place.file, line)
            words = [self._word()]
            if words[0] in _TCL_COMMANDS.split():
                raise self._needs_tcl(f"The command {words[0]}")
            while self._skip(_BETWEEN_WORDS) not in ("", "\n", ";"):
                words.append(self._word())
            if words[0] == "set":
                self._set(words)
            else:
                yield words, self._place

    def _skip(self, pattern: re.Pattern[str]) -> str:
        """Pass over what matches, and return the next character, if there is one."""
        if match := pattern.match(self._text, self._at):
            self._at = match.end()
        return self._text[self._at : self._at + 1]

    def _word(self) -> str:
        opening = self._text[self._at]
        if opening == "{":
            word = self._braced()
        elif match := (_QUOTED if opening == '"' else _BARE).match(self._text, self._at):
            self._at = match.end()
            word = _SUBSTITUTION.sub(self._substitute, match[1] if opening == '"' else match[0])
        else:
            raise self._place.error("A quotation mark is never closed.")
        if not _WORD_END.match(self._text, self._at):
            raise self._place.error(f"Expected a space after {quoted(word)}.")
        if len(word) > _LONGEST_WORD:
            raise self._needs_tcl(f"A value of {len(word):,} characters")
        return word

    def _braced(self) -> str:
        depth, start = 0, self._at
        if self._text.startswith("{*}", start):
            raise self._needs_tcl("{*}")
        for match in _BRACE.finditer(self._text, start):
            depth += {"{": 1, "}": -1}.get(match[0], 0)
            if depth == 0:
                self._at = match.end()
                return _CONTINUATION.sub(" ", self._text[start + 1 : match.start()])
        raise self._place.error("A brace is never closed.")

    def _substitute(self, match: re.Match[str]) -> str:
        if match[0] == "[":
            raise self._needs_tcl("A command in square brackets")
        if match["index"]:
            raise self._needs_tcl(f"The array {match['name']}")
        if escaped := match["escaped"]:
            if escaped in "01234567xuU":
                raise self._needs_tcl(f"The escape \\{escaped}")
            return _ESCAPES.get(escaped, escaped)
        if match[0].startswith("\\"):
            return " "
        return self._value(match["name"] or match["braced"])

    def _value(self, name: str) -> str:
        try:
            return self._variables[name.removeprefix("::")]
        except KeyError:
            raise self._place.error(f"There is no variable {quoted(name)}.") from None

    def _set(self, words: list[str]) -> None:
        if len(words) == 3:
            self._variables[words[1].removeprefix("::")] = words[2]
        elif len(words) == 2:
            self._value(words[1])
        else:
            raise self._place.error(
                "set takes a name and one value.",
                "Quote a value that has spaces, and start a comment with ;# here.",
            )

    def _needs_tcl(self, what: str) -> InputError:
        return self._place.error(
            f"{what} needs Tcl 8.6 or later, and neither tkinter nor tclsh provides it here.",
            "Install it: apt install tcl, dnf install tcl, brew install tcl-tk or "
            "conda install tk. Decks with only keywords and variables run without it.",
        )
