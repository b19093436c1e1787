"""A NAMD deck's syntax, under each interpreter, and what a deck may do to its surroundings."""

import logging
import os
import random
import re
import select
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from jostle import InputError
from jostle.decks.namd import commands, keywords, tcl
from jostle.decks.namd.listener import Surroundings
from jostle.decks.namd.script import Script
from namd_files import INSTALLED, works


def reader(name, folder, monkeypatch):
    if name != "plain" and not works(name):
        pytest.skip(f"no {name}")
    chosen = {} if name == "plain" else {name: INSTALLED[name]}
    monkeypatch.setattr(tcl, "interpreters", lambda: chosen)

    def read(text, *, allow_exec=False):
        """Follow a deck to its end, and note its actions."""
        path = folder / "my deck.conf"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        script = Script(path, Surroundings(allow_exec), trusted=allow_exec).begin()
        script.actions = []
        while action := script.action:
            script.actions.append(" ".join([action.name, *action.arguments]))
            script.answer()
        return script

    return read


@pytest.fixture(params=["tkinter", "tclsh", "plain"])
def anywhere(request, tmp_path, monkeypatch):
    return reader(request.param, tmp_path, monkeypatch)


@pytest.fixture(params=["tkinter", "tclsh"])
def in_tcl(request, tmp_path, monkeypatch):
    return reader(request.param, tmp_path, monkeypatch)


@pytest.fixture
def plain(tmp_path, monkeypatch):
    return reader("plain", tmp_path, monkeypatch)


def settings(script):
    return {entry.name: entry.value for entry in script.options.entries()}


def refusal(read, text, **options):
    with pytest.raises(InputError) as caught:
        read(text, **options)
    return caught.value


ODDITIES = r"""# a comment that goes on \
cutoff 99
set temp 310;  set {long name} run\ 1
CUTOFF	12.   ;# a tab, and capitals
exclude scaled1-4 # a bare comment with "quotes"
1-4scaling=0.5
timestep = 2
switchdist= 10; margin =1;
temperature $temp
outputName "${long name}.$temp"
cellOrigin {1 2 3}
cellBasisVector1 4 \
    5 6
tclForcesScript {
  # a script, not a comment
  set a $b
}
parameters a.prm
parameters b#.prm
run 40
"""


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf# \xc3\x85\n", b"# \xc5ngstr\xf6m\n"])
def test_syntax(anywhere, tmp_path, start, ending):
    script = anywhere((start + ODDITIES.encode()).replace(b"\n", ending.encode()))
    assert settings(script) == {
        "cutoff": "12.",
        "exclude": "scaled1-4",
        "1-4scaling": "0.5",
        "timestep": "2",
        "switchdist": "10",
        "margin": "1",
        "temperature": "310",
        "outputName": "run 1.310",
        "cellOrigin": "1 2 3",
        "cellBasisVector1": "4 5 6",
        "tclForcesScript": "# a script, not a comment\n  set a $b",
        "parameters": "b#.prm",
    }
    assert script.actions == ["run 40"]
    assert script.options.place("temperature").line == 9 + bool(start)
    files = [tmp_path / "a.prm", tmp_path / "b#.prm"]
    for file in files:
        file.touch()
    assert script.options.paths("parameters") == files


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("cutof 12", "Did you mean cutoff?"),
        ("s", "no NAMD keyword"),
        ("seed 2", "my deck.conf:1 sets it too"),
        ("1-4scaling 1; oneFourScaling 1", "set twice"),
        ("cutoff", "has no value"),
        ("cutoff $absent", "absent"),
        ("cutoff {12\nmargin 1", "brace"),
        ("set a 1 # comment", "set"),
        ("abort no luck", "no luck"),
        ("exit 3", "status 3"),
        ("run 10; seed 2", "seed cannot be changed"),
        ("startup; cutoff 12", "cutoff cannot be changed"),
        ("reinitvels 300; langevinDamping 1", "langevinDamping cannot be changed"),
        ("run 10; langevin on", "on when the simulation starts"),
        ("run 10; fixedAtoms on", "before the simulation starts"),
        ("fixedAtoms on; run 10; fixedAtoms off", "fixedAtomsForces"),
        ("SMD on; run 10; timestep 2", "given per step"),
        ("run 10; moveallby {1 1 1}", "moveallby is not supported"),
        ("output withforces x", "withforces is not supported"),
    ],
)
def test_faults_give_their_line(anywhere, tmp_path, text, phrase):
    error = refusal(anywhere, f"seed 1\n\n{text}\n")
    assert (error.file, error.line) == (tmp_path / "my deck.conf", 3)
    assert phrase in str(error)


def test_exit_ends_the_deck_and_nothing_else(anywhere):
    assert anywhere("run 10\nexit\nrun 20").actions == ["run 10"]


@pytest.mark.parametrize("text", ["if {1} {seed 1}", "seed [expr 1]", "seed $a(1)", "source x"])
def test_more_than_variables_says_how_to_get_tcl(plain, text):
    error = refusal(plain, f"\n{text}")
    assert error.line == 2
    assert "apt install tcl" in error.remedy


def test_an_interpreter_that_does_not_start_is_passed_over(plain, monkeypatch):
    monkeypatch.setattr(tcl, "interpreters", lambda: {"broken": ["false"]})
    assert settings(plain("seed 1")) == {"seed": "1"}


def test_noise_without_tcl_is_read_or_refused(plain):
    pieces = [*'{}"\\$[]#;=\n\n  ', "${", "set a ", "seed ", "run ", "a", "1", "é", "$a"]
    generator, read = random.Random(1), 0
    for _ in range(500):
        try:
            plain("set a 1\nset b " + "".join(generator.choices(pieces, k=5)))
            read += 1
        except InputError as error:
            assert error.line >= 2
    assert 20 < read < 480


@pytest.mark.parametrize("allow_exec", [False, True])
def test_scripts_run_in_their_own_folder(in_tcl, tmp_path, caplog, allow_exec):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "cell.tcl").write_text("\nmargin $width\nDCDfile [info script]")
    (tmp_path / "é.xsc").write_text("# labels\n1500 0 0 0\n")
    text = """
        proc first_step {name} {
            set file [open $name]
            gets $file; gets $file line; close $file
            return [lindex $line 0]
        }
        if {[file exists é.xsc]} {
            firsttimestep [first_step [glob *.xsc]]
        }
        for {set i 0} {$i < 3} {incr i} {set width [expr {max($i, 1) * 2}]}
        source parts/cell.tcl
        catch {source absent.tcl}
        outputName [file root [file tail [info script]]]
        seed [expr {[firsttimestep] + [isset margin] + [isset cutoff] + [numPes]}]
        print year [clock format 0 -format %Y -gmt 1]
        puts -nonewline [info exists env(PATH)]
        run [expr {1e3 / 4}]
    """
    before = Path.cwd()
    with caplog.at_level(logging.INFO, "jostle"):
        script = in_tcl(text, allow_exec=allow_exec)
    assert Path.cwd() == before
    assert settings(script) == {
        "firsttimestep": "1500",
        "margin": "4",
        "DCDfile": "parts/cell.tcl",
        "outputName": "my deck",
        "seed": "1502",
    }
    assert script.actions == ["run 250.0"]
    assert script.options.place("firsttimestep").line == 8
    assert str(script.options.place("margin")) == f"{tmp_path}/parts/cell.tcl:2"
    assert caplog.messages == ["The deck prints: year 1970", "The deck prints: 1"]


@pytest.mark.parametrize("fault", ["cutof 1", "expr {1 / 0}", "seed $absent", "exec true"])
def test_a_fault_in_a_sourced_file_is_placed_there(in_tcl, tmp_path, fault):
    (tmp_path / "inner.tcl").write_text(f"set a 1\nif {{$a}} {{\n  {fault}\n}}\n")
    error = refusal(in_tcl, "source inner.tcl")
    assert (error.file, error.line) == (tmp_path / "inner.tcl", 3)


def test_cd_moves_the_decks_paths(in_tcl, tmp_path):
    (tmp_path / "inputs").mkdir()
    (tmp_path / "inputs" / "a.psf").touch()
    path = in_tcl("cd inputs\nstructure a.psf").options.path("structure")
    assert path.samefile(tmp_path / "inputs" / "a.psf")


WAYS_TO_MAKE_A_FILE = [
    "exec touch made",
    "close [open {|touch made}]",
    "close [open made w]",
    "close [open made {WRONLY CREAT}]",
    "file mkdir made",
    "file copy {my deck.conf} made",
    "rename exec go; go touch made",
    "interp create inner; inner eval {exec touch made}",
]


@pytest.mark.parametrize("text", WAYS_TO_MAKE_A_FILE)
def test_side_effects_need_leave_and_catch_does_not_hide_that(in_tcl, tmp_path, text):
    error = refusal(in_tcl, f"\ncatch {{{text}}}")
    assert error.line == 2
    assert "--allow-exec" in error.remedy
    assert not (tmp_path / "made").exists()
    in_tcl(text, allow_exec=True)
    assert (tmp_path / "made").exists()


@pytest.mark.parametrize("text", ["load ./absent.so", "package require absent"])
def test_libraries_need_leave(in_tcl, text):
    assert "--allow-exec" in refusal(in_tcl, f"package require Tcl\ncatch {{{text}}}").remedy


@pytest.mark.parametrize("text", ["touch made", "::tcl::file::mkdir made"])
def test_there_is_no_other_name_for_a_side_effect(in_tcl, tmp_path, text):
    refusal(in_tcl, f"set tcl_interactive 1\n{text}")
    assert not (tmp_path / "made").exists()


def test_a_socket_is_refused(in_tcl):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        error = refusal(in_tcl, f"catch {{socket 127.0.0.1 {listener.getsockname()[1]}}}")
        assert "socket" in error.cause
        assert "--allow-exec" in error.remedy
        assert select.select([listener], [], [], 0)[0] == []


def test_a_program_that_fails_can_be_caught(in_tcl):
    text = """catch {exec sh -c {echo "a  b"; exit 3}} said how
        outputName $said; seed [lindex [dict get $how -errorcode] 2]"""
    given = settings(in_tcl(text, allow_exec=True))
    assert (given["outputName"].splitlines()[0], given["seed"]) == ("a  b", "3")


def test_the_time_limit_starts_again_at_each_run(in_tcl, monkeypatch):
    monkeypatch.setattr(tcl, "LONGEST_WAIT", 1.5)
    assert len(in_tcl("foreach i {1 2 3 4} {after 400; run 1}").actions) == 4


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("while 1 {catch {puts [string repeat x 999]}}", "printed over"),
        ("while 1 {puts -nonewline [string repeat x 999]}", "printed over"),
        ("while 1 {}", "still running"),
        ("proc again {} {again}; again", "nested"),
        ("source {my deck.conf}", "nested"),
    ],
)
def test_a_deck_that_never_ends_is_stopped(in_tcl, monkeypatch, caplog, text, phrase):
    monkeypatch.setattr(tcl, "MOST_OUTPUT", 500_000)
    if phrase == "still running":
        monkeypatch.setattr(tcl, "LONGEST_WAIT", 1.0)
    with caplog.at_level(logging.INFO, "jostle"):
        assert phrase in refusal(in_tcl, text).cause
    assert len(caplog.messages) <= 201


def test_no_keyword_is_in_two_classes():
    classes = [keywords.DEFAULTS, keywords.WITHOUT_EFFECT, keywords.PHYSICS, keywords.DYNAMICS]
    names = [name.lower() for group in [*classes, keywords.DETAILS] for name in group]
    assert len(names) == len(set(names))
    assert {name.lower() for name in keywords.REPEATABLE + commands.CHANGEABLE} <= set(names)


LOCALE_PROBE = """
import os, sys
from pathlib import Path
from jostle.decks.namd import tcl
from jostle.decks.namd.listener import Surroundings
from jostle.decks.namd.script import Script

interpreter = {name: command for name, command in tcl.interpreters().items() if name == sys.argv[1]}
tcl.interpreters = lambda: interpreter
for deck in sys.argv[2:]:
    options = Script(Path(deck), Surroundings(False), trusted=False).begin().options
    values = [options.path("structure"), options.text("outputName"), options.place("seed").file]
    sys.stdout.buffer.write(b"|".join(map(os.fsencode, values)) + b"\\n")
"""
SPECIAL_NAMES = [
    b"a  [exit 3] $b {c",
    "r\u00e9s\u00e0 \u6c34\U0001f9ea".encode(),
    b"caf\xe9",
    b"~x",
]


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
@pytest.mark.parametrize("interpreter", ["tkinter", "tclsh"])
def test_names_and_paths_keep_their_bytes_in_any_locale(tmp_path, interpreter, locale):
    if not works(interpreter):
        pytest.skip(f"no {interpreter}")
    decks, expected = [], []
    for name in SPECIAL_NAMES:
        directory = tmp_path / os.fsdecode(name)
        directory.mkdir()
        deck, part, psf = (directory / f"{directory.name}.{end}" for end in ("conf", "tcl", "psf"))
        escaped = re.sub(rb"[][ ${]", rb"\\\g<0>", name)
        deck.write_bytes(
            b"\xef\xbb\xbf# [unbalanced $comment; \xc5\nset name %s\nsource ./$name.tcl\n" % escaped
            + b"if {[file exists ./$name.psf]} {structure [pwd]/$name.psf}\n"
            + b"outputName [info script]"
        )
        part.write_text("seed 1")
        psf.touch()
        decks.append(deck)
        expected.append(b"|".join(map(os.fsencode, [psf, deck.name, part])))
    environment = os.environ | {"LC_ALL": locale, "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", LOCALE_PROBE, interpreter, *decks]
    result = subprocess.run(command, env=environment, capture_output=True)
    assert result.stdout.splitlines() == expected, result.stderr


def test_a_sourced_file_larger_than_a_pipe_buffer(in_tcl, tmp_path):
    (tmp_path / "large.tcl").write_text("incr count\n" * 20_000 + "\x1aignored")
    script = in_tcl("source large.tcl; source -encoding utf-8 large.tcl\nseed $count")
    assert settings(script) == {"seed": "40000"}


def test_istrue_knows_the_defaults(in_tcl):
    script = in_tcl("PME on; startup; firsttimestep [istrue switching][istrue GBIS][istrue PME]")
    assert script.actions == ["startup", "firsttimestep 101"]


def test_values_with_units(plain):
    options = plain("cutoff 1.2 nm; switchdist 10A; timestep 2 fs; langevinTemp 3 nm").options
    assert list(map(options.number, ("cutoff", "switchdist", "timestep"))) == [12, 10, 2]
    with pytest.raises(InputError, match="number for langevinTemp, not '3 nm'"):
        options.number("langevinTemp")
