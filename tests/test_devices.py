"""Which rank gets which card and cores, and command lines that were written for NAMD."""

import logging

import pytest

import ranks
from command_line import call
from jostle import DeviceError, InputError
from jostle.backends import binding
from jostle.backends.binding import Binding, bind, bind_all
from jostle.cli.launch import without_namd_options


@pytest.fixture
def cards(monkeypatch):
    """Four cards, of which 1 is too old and 3 is taken. Returns those that have been opened."""

    def open_card(index):
        opened.append(index)
        return "it is busy" if index == 3 else None

    opened = []
    monkeypatch.setattr(binding, "count_cards", lambda: 4)
    monkeypatch.setattr(binding, "find_fault", {1: "it is too old"}.get)
    monkeypatch.setattr(binding, "open_card", open_card)
    return opened


def test_the_real_device_is_bound(device):
    assert bind(device, 3) == Binding({"cpu": "cpu", "cuda": "cuda:0"}[device], 3)


def test_a_lone_process_opens_one_card_unless_it_is_given_more(cards, caplog):
    caplog.set_level(logging.INFO, "jostle")
    assert bind("auto", 1).device == "cuda:0" and cards == [0]
    assert [each.device for each in bind_all("cuda:all", 1)] == ["cuda:0", "cuda:2"]
    assert "GPU 1 is skipped: it is too old" in caplog.text and "3 is skipped" in caplog.text
    with pytest.raises(InputError, match="mpiexec -n 2"):
        bind("cuda:0,2")
    with pytest.raises(DeviceError, match="GPU 3 cannot be used: it is busy"):
        bind("cuda:1,3")
    with pytest.raises(DeviceError, match="no GPU 4"):
        bind("cuda:0,4")


def test_ranks_take_the_cards_in_turn(cards):
    assert [binding._open_own_gpus("2,1,0", n, 3, True) for n in range(3)] == [[2], [0], [2]]
    assert [binding._open_own_gpus("2,2,0", n, 3, True) for n in range(3)] == [[2], [2], [0]]
    assert binding._open_own_gpus("0,2", 0, 1, False) == [0, 2]


def test_plus_options_may_stand_anywhere(caplog):
    caplog.set_level(logging.INFO, "jostle")
    words = ["+p8", "+setcpuaffinity", "run", "+devices", "0,2", "a.namd", "+pemap", "0-7"]
    assert without_namd_options(words) == ["run", "a.namd", "--threads", "8", "--devices", "0,2"]
    assert "+setcpuaffinity is ignored" in caplog.text and "+pemap is ignored" in caplog.text
    assert without_namd_options(["run", "+p", "8", "-o", "+x"])[1:] == [
        "-o",
        "+x",
        "--threads",
        "8",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["+p"], "+p needs a value"),
        (["+nonsense"], "no option +nonsense"),
        (["+devices", "0;2"], "like 0,2"),
        (["--devices", "0", "--device", "cpu"], "disagree"),
    ],
)
def test_bad_choices_are_refused(capfd, options, message):
    outcome = call(capfd, "run", "a.namd", *options)
    assert outcome.status == 2 and message in outcome.stderr


def test_commands_for_one_rank_speak_once():
    done = ranks.launch_jostle(3, "info")
    assert done.returncode == 0 and done.stdout.count("kernel cache") == 1
    done = ranks.launch_jostle(3, "run", "--nonsense")
    assert done.returncode == 2 and done.stderr.count("No such option") == 1


SHARES = """
import os
from jostle.backends import binding
from jostle.backends.cpu.cgroups import CpuQuota
os.environ.pop("OMP_NUM_THREADS", None)
rank = binding.world().rank
binding.get_allowed_cores = lambda: set(range(8)) if rank < 2 else {8, 9, 10}
shares = binding.world().gather(binding.bind("cpu").threads)
assert rank or shares == [4, 4, 3], shares
binding._count_own_cores.cache_clear()
binding.read_cpu_quota = lambda: CpuQuota(6.5, "/job")
assert binding.bind("cpu").threads == 2
"""


def test_ranks_divide_the_cores_and_the_quota_that_they_share():
    done = ranks.launch(3, "-c", SHARES)
    assert done.returncode == 0, done.stderr
