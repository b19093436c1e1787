"""Turns the forces in `System.forces` into what the engine runs."""

from collections.abc import Callable
from typing import Any

from jostle.forces import external_kinds, written
from jostle.forces.callback import Callback
from jostle.forces.external import ExternalEnergy, ExternalForces, find_stored_shifts
from jostle.forces.listed.kernel import ListedTerms
from jostle.forces.pairs.pair_table import tabulated_pairs
from jostle.forces.pairs.pair_terms import PairTerm
from jostle.forces.solvent.surface import SurfaceForces
from jostle.forces.state import DeviceState
from jostle.forces.term import Context, ForceTerm
from jostle.model.callback import CallbackForce
from jostle.model.errors import InputError
from jostle.model.external import ConstantForce, ElectricField, PositionRestraints, SteeredPull
from jostle.model.forces import Force
from jostle.model.potentials import BondPotential, ExternalPotential, PairPotential, PairTable
from jostle.model.surface import SurfaceArea


def _external(
    declare: Callable[[Any, DeviceState], ExternalEnergy],
) -> Callable[[Any, Context], ForceTerm]:
    def build(force: Force, context: Context) -> ForceTerm:
        state = context.state
        return ExternalForces(context, declare(force, state), find_stored_shifts(force, state))

    return build


# A force joins the pair pass, or joins the kernel of listed terms, or has kernels of its own.
PAIR_FORCES: dict[type, Callable[[Any, DeviceState], PairTerm]] = {
    PairPotential: written.pair_term,
    PairTable: tabulated_pairs,
}
LISTED_FORCES: dict[type, Callable[[Any, DeviceState], ListedTerms]] = {
    BondPotential: written.listed_terms,
}
SEPARATE_FORCES: dict[type, Callable[[Any, Context], ForceTerm]] = {
    ConstantForce: _external(external_kinds.constant_force),
    PositionRestraints: _external(external_kinds.restraints),
    SteeredPull: _external(external_kinds.steered_pull),
    ElectricField: _external(external_kinds.electric_field),
    ExternalPotential: _external(written.external_energy),
    SurfaceArea: SurfaceForces,
    CallbackForce: Callback,
}


def kind_of(force: Force) -> type:
    """Return the key of a force in those tables: its class, or the nearest that it extends."""
    for kind in type(force).__mro__:
        if kind in PAIR_FORCES or kind in LISTED_FORCES or kind in SEPARATE_FORCES:
            return kind
    raise InputError(
        f"The force {force.name!r} is a {type(force).__name__}, which Jostle cannot compute.",
        "Make it a PairPotential, a BondPotential, an ExternalPotential or a CallbackForce.",
    )
