"""How far the run of a deck has come. It is the `run` object in a checkpoint's header."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from jostle.formats.checkpoint import Checkpoint
from jostle.model.alchemy import Lambdas, Window
from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.model.results import AlchemicalEnergies, Energies
from jostle.model.state import State

# Each maps the keys of a stored JSON object, which never change, to the attributes that hold them.
_BOOKMARK_ATTRIBUTES = {
    "action": "action",
    "journal": "journal",
    "first_step": "first_step",
    "stage_start": "stage_start",
    "length": "length",
    "settings": "settings",
    "system_settings": "system_settings",
    "starts": "starts",
    "converged": "converged",
    "steps_before": "steps_before",
    "outputs": "outputs",
    "exchanges": "exchanges",
    "finished": "finished",
}
_ENERGIES_ATTRIBUTES = {
    "step": "step",
    "time": "time",
    "terms": "terms",
    "kinetic": "kinetic",
    "temperature": "temperature",
    "conserved": "conserved",
    "virial": "virial",
    "pressure_tensor": "pressure_tensor",
    "volume": "volume",
    "density": "density",
    "box": "box",
    "strain_rate": "strain_rate",
    "group_pressure_tensor": "group_pressure_tensor",
    "temperatures": "temperatures",
    "slow_virial": "slow_virial",
    "interactions": "interactions",
    "alchemy": "alchemy",
    "drude_temperature": "drude_temperature",
}
_LAMBDAS_ATTRIBUTES = {
    "coulomb": "coulomb",
    "lj": "lj",
    "bonded": "bonded",
    "restraint": "restraint",
    "mass": "mass",
}


def export_attributes(source: object, attributes: Mapping[str, str]) -> dict[str, Any]:
    """Return the values of `source` by stored key. `attributes` maps those keys to their names."""
    return {key: getattr(source, name) for key, name in attributes.items()}


def import_attributes(data: Mapping[str, Any], attributes: Mapping[str, str]) -> dict[str, Any]:
    """Return the values of `data` by attribute name. Unknown keys are passed over."""
    return {name: data[key] for key, name in attributes.items() if key in data}


@dataclass(kw_only=True)
class Bookmark:
    """A place among a deck's actions: its stages, and the other calls that it makes on a driver.

    docs/checkpoint-format.md describes the stored form.

    Attributes:
        action: how many actions lie wholly before the state.
        journal: for each action done, its "kind", the "step" after it and any "answer" and
            "arguments". A stage has its "length" too, and the "changes" to the settings of those
            before it. That of a finished run goes on past `action`, to the end of the deck.
        first_step: the deck's, when the run began.
        stage_start: the step at which action number `action` began, if it is a stage under way.
        length: the steps asked of that stage.
        settings: `describe_stage` of that stage.
        system_settings: `describe_system` of the deck.
        starts: `describe_start` of the deck, each time that it has been another.
        converged: it is a minimisation that can gain nothing from more steps.
        steps_before: the steps of the earlier stages.
        outputs: where each file ends.
        exchanges: `Exchanges.mark`, in a run with replica exchange.
        remembered: the state to which the deck may revert. It is stored as arrays.
        on_step, remembered_on_step: see `Checkpoint`. They are stored as arrays.
    """

    action: int = 0
    journal: list[dict[str, Any]] = field(default_factory=list)
    first_step: int | None = None
    stage_start: int | None = None
    length: int | None = None
    settings: dict[str, str] = field(default_factory=dict)
    system_settings: dict[str, str] = field(default_factory=dict)
    starts: list[dict[str, str]] = field(default_factory=list)
    converged: bool = False
    steps_before: int = 0
    outputs: dict[str, Any] = field(default_factory=dict)
    exchanges: dict[str, Any] = field(default_factory=dict)
    finished: bool = False
    remembered: State | None = None
    on_step: Floats | None = None
    remembered_on_step: Floats | None = None

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> Self:
        """Return that of a checkpoint which has a `run`."""
        assert checkpoint.run is not None
        return cls(
            **import_attributes(checkpoint.run, _BOOKMARK_ATTRIBUTES),
            remembered=checkpoint.remembered,
            on_step=checkpoint.on_step,
            remembered_on_step=checkpoint.remembered_on_step,
        )

    def to_checkpoint(self, state: State, fingerprint: Mapping[str, Any]) -> Checkpoint:
        """Return the checkpoint of `state` at this bookmark."""
        run = export_attributes(self, _BOOKMARK_ATTRIBUTES)
        return Checkpoint(
            state, fingerprint, run, self.remembered, self.on_step, self.remembered_on_step
        )


def energies_to_json(energies: Energies) -> dict[str, Any]:
    """Return energies as plain data, with no loss."""
    data = export_attributes(energies, _ENERGIES_ATTRIBUTES)
    data["interactions"] = [[*groups, terms] for groups, terms in energies.interactions.items()]
    if energies.alchemy is not None:
        data["alchemy"] = _alchemy_to_json(energies.alchemy)
    if (box := energies.box) is not None:
        data["box"] = {"vectors": box.vectors.tolist(), "origin": box.origin.tolist()}
    return {
        key: value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        for key, value in data.items()
    }


def energies_from_json(data: dict[str, Any]) -> Energies:
    """Undo `energies_to_json`."""

    def convert(key: str, value: Any) -> Any:
        if key == "interactions":
            return {(first, second): terms for first, second, terms in value}
        if key == "box" and value is not None:
            return Box(value["vectors"], origin=value["origin"])
        if key == "alchemy" and value is not None:
            return _alchemy_from_json(value)
        if isinstance(value, list):
            return np.array(value) if np.ndim(value) > 1 else tuple(value)
        return value

    converted = {key: convert(key, value) for key, value in data.items()}
    return Energies(**import_attributes(converted, _ENERGIES_ATTRIBUTES))


def _alchemy_to_json(alchemy: AlchemicalEnergies) -> dict[str, Any]:
    state, *foreign = (
        export_attributes(each, _LAMBDAS_ATTRIBUTES) if isinstance(each, Lambdas) else each
        for each in (alchemy.window.state, *alchemy.window.foreign)
    )
    return {
        "window": {"state": state, "foreign": foreign},
        "derivatives": dict(alchemy.derivatives),
        "slope": alchemy.slope,
        "parts": {name: values.tolist() for name, values in alchemy.parts.items()},
    }


def _alchemy_from_json(data: dict[str, Any]) -> AlchemicalEnergies:
    state, *foreign = (
        Lambdas(**import_attributes(each, _LAMBDAS_ATTRIBUTES)) if isinstance(each, dict) else each
        for each in (data["window"]["state"], *data["window"]["foreign"])
    )
    return AlchemicalEnergies(
        window=Window(state, foreign),
        derivatives=data["derivatives"],
        slope=data["slope"],
        parts={name: np.array(values) for name, values in data["parts"].items()},
    )
