"""The part of the dynamics that a system's source keeps among its forces, as OpenMM does."""

from dataclasses import dataclass

from jostle.model.errors import InputError


class DefaultInterval(int):
    """An interval that the caller did not give, so that `SourceDynamics` may override it."""


@dataclass(frozen=True, kw_only=True)
class SourceDynamics:
    """What `System.source_dynamics` holds.

    Attributes:
        thermostat, barostat: the name of the source's, if it has one.
        removes_momentum: whether the source stops the centre of mass.
    """

    thermostat: str | None = None
    barostat: str | None = None
    removes_momentum: bool = True

    def require_coupling(self, has_thermostat: bool, has_barostat: bool) -> None:
        """Refuse a run that would leave out the source's thermostat or barostat."""
        for field, name, is_present, example in (
            ("thermostat", self.thermostat, has_thermostat, "Langevin(temperature)"),
            ("barostat", self.barostat, has_barostat, "CellRescale(pressure)"),
        ):
            if name is not None and not is_present:
                raise InputError(
                    f"The OpenMM system has the force {name}, but Dynamics.{field} is None.",
                    f"Give Dynamics({field}={example}). To run without one, use "
                    "dataclasses.replace(system, source_dynamics=None).",
                )
