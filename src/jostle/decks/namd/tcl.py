"""Evaluates a deck in Tcl, which runs host.tcl in a process of its own.

Tkinter's interpreter gets a process too. So a deck has its own working directory, can be stopped
in the middle of any loop, and cannot crash the simulation.
"""

import importlib.util
import os
import selectors
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from jostle.decks.namd.listener import Commands, Listener
from jostle.decks.namd.plain_tcl import evaluate_plain
from jostle.formats.text import Place, decode, read_raw_lines

# Real decks take milliseconds, and print a few lines.
LONGEST_WAIT = 30.0  # s
MOST_OUTPUT = 10_000_000  # bytes

_END_OF_SCRIPT = b"\x1a"
_HOST = Path(__file__).with_name("host.tcl")
_IN_TKINTER = (
    "import sys, tkinter; tcl = tkinter.Tcl(); "
    "tcl.call('set', 'argv', tuple(sys.argv[2:])); tcl.eval(open(sys.argv[1]).read())"
)


def interpreters() -> dict[str, list[str]]:
    """Return the command line of each Tcl that seems to be installed, in order of preference."""
    found = {}
    if importlib.util.find_spec("_tkinter") and sys.executable:
        # Isolated, so that nothing is imported from the deck's folder.
        found["tkinter"] = [sys.executable, "-I", "-c", _IN_TKINTER]
    if tclsh := shutil.which("tclsh") or shutil.which("tclsh8.6"):
        found["tclsh"] = [str(Path(tclsh).absolute())]
    return found


def evaluate(deck: Path, listener: Listener, *, trusted: bool) -> Commands:
    """Evaluate a deck in its own folder, with the first interpreter that works.

    A `trusted` deck gets the whole of Tcl, and as much time as it takes. Any other may spend
    `LONGEST_WAIT` in Tcl between two runs. Closing the generator ends the interpreter.
    """
    lines = read_raw_lines(deck)
    for command in interpreters().values():
        with ExitStack() as stack:
            session = _Session(stack, command, deck, listener, trusted)
            if session.receive() is not None:
                yield from session.serve()
                return
    yield from evaluate_plain(os.fsdecode(b"\n".join(lines)), deck)


class _Session:
    """One interpreter's process, which ends when `stack` is closed."""

    def __init__(
        self, stack: ExitStack, command: list[str], deck: Path, listener: Listener, trusted: bool
    ) -> None:
        self._listener, self._place, self._folder = listener, Place(deck), deck.parent
        self._patience = self._full_patience = float("inf") if trusted else LONGEST_WAIT
        self._received, self._printed, self._printed_count = b"", b"", 0
        self._files: dict[str, Path] = {deck.name: deck}
        (self._requests, request_end), (reply_end, self._replies) = os.pipe(), os.pipe()
        stack.callback(os.close, self._requests)
        stack.callback(os.close, self._replies)
        try:
            process = subprocess.Popen(
                [*command, _HOST, str(request_end), str(reply_end), str(int(trusted))],
                cwd=deck.parent,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=(request_end, reply_end),
            )
        finally:
            os.close(request_end)
            os.close(reply_end)
        stack.enter_context(process)
        stack.callback(process.kill)
        assert process.stdout is not None
        self._output = process.stdout.fileno()
        self._selector = stack.enter_context(selectors.DefaultSelector())
        self._selector.register(self._requests, selectors.EVENT_READ)

    def serve(self) -> Commands:
        """Let the deck start, and answer it until it ends."""
        self._selector.register(self._output, selectors.EVENT_READ)
        reply = _encode_reply(self._place.file.name)
        while True:
            kind, *words = self._exchange(reply)
            if kind == "end":
                return
            if kind == "source":
                reply = self._read_script(words[0])
                continue
            if kind != "command":
                reply = _encode_reply(self._answer(kind, words))
                continue
            if words[0] == "cd":
                self._folder = Path(words[1])
            if words[0].lower() in ("run", "minimize") and words[-1] != "0":
                self._patience, self._printed_count = self._full_patience, 0
            reply = _encode_reply((yield words, self._place))

    def _exchange(self, reply: bytes) -> list[str]:
        """Reply to the last message, and return the kind and the words of the next."""
        with suppress(BrokenPipeError), open(self._replies, "wb", closefd=False) as replies:
            replies.write(reply)
        if (message := self.receive()) is None:
            raise self._place.error("The Tcl interpreter crashed at or after this line.")
        if self._printed:
            self._listener.show(decode(self._printed))
            self._printed = b""
        kind, name, line, *words = message
        self._place = Place(self._files.get(name, self._folder / name), int(line) or None)
        return [kind, *words]

    def receive(self) -> list[str] | None:
        """Return the next message's fields, or None if the process has gone."""
        while b"\n" not in self._received:
            began = time.monotonic()
            ready = {key.fd for key, _ in self._selector.select(1.0)}
            self._patience -= time.monotonic() - began
            if self._patience < 0:
                raise self._place.error(
                    f"The deck's Tcl was still running after {LONGEST_WAIT:g} s.",
                    "Look for a loop that never ends, at or after this line. "
                    "--allow-exec lifts the limit.",
                )
            if self._output in ready:  # what was printed before a message comes before it
                self._read_output()
            elif self._requests in ready:
                if not (chunk := os.read(self._requests, 1 << 20)):
                    return None
                self._received += chunk
        message, _, self._received = self._received.partition(b"\n")
        return [os.fsdecode(bytes.fromhex(field)) for field in message.decode().split(",")]

    def _read_output(self) -> None:
        if not (chunk := os.read(self._output, 1 << 16)):
            self._selector.unregister(self._output)
        self._printed_count += len(chunk)
        if self._printed_count > MOST_OUTPUT:
            raise self._place.error(
                f"The deck has printed over {MOST_OUTPUT:,} bytes.",
                "Look for a loop that never ends, at or after this line.",
            )
        *lines, self._printed = (self._printed + chunk).split(b"\n")
        for line in lines:
            self._listener.show(decode(line))

    def _answer(self, kind: str, words: list[str]) -> str:
        if kind == "error":
            raise self._place.error(f"Tcl says: {words[0][:500]}")
        if kind == "permit":
            return str(int(self._listener.permit(words[0], self._place)))
        if kind == "act":
            return self._listener.act(words[0], self._place, lambda: self._exchange(b"\n")[1])
        self._listener.consult()
        return ""

    def _read_script(self, name: str) -> bytes:
        """Return the text of the file `name`, after a command that sets `info script` to it."""
        self._listener.consult()
        self._files[name] = self._folder / name
        text = b"\n".join(read_raw_lines(self._files[name])).partition(_END_OF_SCRIPT)[0]
        escaped_name = "".join(f"\\u{byte:04x}" for byte in os.fsencode(name))
        return f"::tcl::info::script {escaped_name};".encode() + text + b"\n" + _END_OF_SCRIPT


def _encode_reply(text: str) -> bytes:
    return os.fsencode(text).hex().encode() + b"\n"
