"""Turns the user's choice of hardware, and a rank's place on its node, into its own share."""

import functools
import logging
import platform
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from jostle.backends.cpu.cgroups import read_cpu_quota
from jostle.backends.cpu.cores import (
    count_available_cores,
    get_allowed_cores,
    get_requested_thread_count,
)
from jostle.backends.cuda.cards import count_cards, find_fault, open_card
from jostle.backends.ranks import place_on_node, together, world
from jostle.model.errors import DeviceError, InputError

_log = logging.getLogger("jostle")

_CHOICE = re.compile(r"auto|cpu|cuda(?::(all|[0-9]{1,4}(?:,[0-9]{1,4})*))?")


class Binding(NamedTuple):
    """The `device` and `threads` of a Simulation."""

    device: str
    threads: int

    def __str__(self) -> str:
        plural = "s" * (self.threads > 1)
        return f"{self.threads} CPU thread{plural}" if self.device == "cpu" else self.device


def bind(choice: str, threads: int | None = None) -> Binding:
    """Return this rank's device, for one system. All ranks must call it. See `bind_all`."""
    bindings = bind_all(choice, threads, one_each=True)
    if len(bindings) > 1:
        raise InputError(
            f"One process cannot spread one system over {len(bindings)} GPUs.",
            f"Start a rank for each: mpiexec -n {len(bindings)} jostle ...",
        )
    return bindings[0]


def bind_all(choice: str, threads: int | None = None, *, one_each: bool = False) -> list[Binding]:
    """Return this rank's devices. All ranks must call it, and the first logs what each has.

    `choice` is a Simulation's device, or "cuda:0,2", or "cuda:all". The ranks of a node take the
    usable cards in turn, and share them if they are more. With `one_each`, they leave any that are
    over. Where no card is named, a process that runs alone takes only the first.
    """
    if not (match := _CHOICE.fullmatch(choice)):
        raise InputError(f"There is no device {choice!r}.", "Use auto, cpu, cuda or cuda:N.")
    ranks, place, cores = world(), place_on_node(), _count_own_cores()
    threads = threads or get_requested_thread_count() or cores
    is_one = match[1] is None if ranks is None else one_each

    def choose() -> list[Binding]:
        try:
            cards = [] if choice == "cpu" else _open_own_gpus(match[1], *place, is_one)
        except DeviceError as error:
            if choice != "auto":
                raise
            _note(f"Using the CPU. {error}", place[0])
            cards = []
        return [Binding(f"cuda:{card}", threads) for card in cards] or [Binding("cpu", threads)]

    if ranks is None:
        return choose()
    bindings = together(ranks, choose)
    shares = ranks.gather((platform.node(), " and ".join(map(str, bindings))))
    for line in _describe(shares or ()):
        _log.info("%s", line)
    return bindings


def settle_on(binding: Binding) -> None:
    """Select a GPU in a new thread, which starts on GPU 0 and would create a context there."""
    if binding.device != "cpu":
        open_card(int(binding.device.partition(":")[2]))


def open_usable_gpu(index: str | None) -> int:
    """Open the GPU `index`, or else the first that is neither too old nor taken, and return it."""
    return _open_own_gpus(index, 0, 1, is_one=True)[0]


def _open_own_gpus(listed: str | None, place: int, count: int, is_one: bool) -> list[int]:
    """Open the cards of a rank, and no others: a context costs memory, and may lock others out."""
    present = count_cards()
    cards = list(range(present) if listed in (None, "all") else map(int, str(listed).split(",")))
    if (last := max(cards, default=0)) >= present:
        raise DeviceError(f"There is no GPU {last}.", "`jostle info` lists the devices.")
    faults = {card: fault for card in cards if (fault := find_fault(card))}
    shared_faults = dict(faults)
    while usable := [card for card in cards if card not in faults]:
        own = usable[place % len(usable) :: count][: 1 if is_one else None]
        if not (found := {card: fault for card in own if (fault := open_card(card))}):
            for card, fault in faults.items():
                _note(f"GPU {card} is skipped: {fault}.", place if card in shared_faults else 0)
            return list(dict.fromkeys(own))
        faults |= found
    raise DeviceError(" ".join(f"GPU {n} cannot be used: {fault}." for n, fault in faults.items()))


def _note(text: str, place: int) -> None:
    """Log what holds for a whole node, on its first rank."""
    if place == 0:
        _log.info("%s", text.replace("\n", " "))


@functools.cache
def _count_own_cores() -> int:
    """Divide each core, and a cgroup's CPU quota, among the ranks that share it."""
    if (ranks := world()) is None:
        return count_available_cores()
    own = [(platform.node(), core) for core in get_allowed_cores()]
    users = Counter(core for cores in ranks.allgather(own) for core in cores)
    quota = read_cpu_quota()
    cgroup = platform.node(), quota.directory
    quota_share = quota.cores / ranks.allgather(cgroup).count(cgroup)
    return max(1, int(min(sum(1 / users[core] for core in own), quota_share) + 1e-9))


def _describe(shares: Sequence[tuple[str, str]]) -> list[str]:
    """Return a line for each node, given each rank's node and share."""
    nodes: dict[str, dict[str, list[str]]] = {}
    for rank, (node, share) in enumerate(shares):
        nodes.setdefault(node, {}).setdefault(share, []).append(str(rank))

    def users(share: str, ranks: list[str]) -> str:
        if len(ranks) == 1:
            return f"rank {ranks[0]} has {share}"
        return f"ranks {', '.join(ranks)} {'share' if 'cuda' in share else 'each have'} {share}"

    return [
        f"On {node}, {'; '.join(users(*each) for each in found.items())}."
        for node, found in nodes.items()
    ]
