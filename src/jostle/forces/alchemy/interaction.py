"""The energy of a pair that changes with λ, for the pair pass and for listed pairs alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jostle.forces.alchemy.ends import End, Ends
from jostle.forces.coulomb_form import CoulombForm
from jostle.forces.dispersion import Dispersion
from jostle.model.alchemy import Alchemy, DualTopology, SoftCore, Transformation
from jostle.model.arrays import Floats
from jostle.model.nonbonded import LennardJones
from jostle.physics import coulomb, soft_core
from jostle.tracing.expression import Value


@dataclass(frozen=True, eq=False)
class Interaction:
    """How perturbed pairs interact.

    A pair's `data` holds "c6", "c12", "core", "mesh" (the c6 that a mesh gives it) and "product",
    each followed by the number of an end state, and "inner", which is 1 if the pair stays at full
    strength.

    Attributes:
        splitting: how multiple time steps divide Coulomb's law, if they do.
        softened_within: Coulomb is softened only this far, however a mesh's tuning moves its cut.
        plain: the unchanging pairs' Lennard-Jones, which knows the mesh's part.
    """

    alchemy: Alchemy
    ends: Ends
    lennard_jones: LennardJones | None
    form: CoulombForm | None
    splitting: str | None = None
    softened_within: float = np.inf
    plain: Dispersion | None = None

    def coefficients(
        self, c6: Sequence[Floats], c12: Sequence[Floats], inner: Floats
    ) -> dict[str, Floats]:
        """Return all of some pairs' data but the charge products. Zeros throughout are left out."""
        data = {"inner": inner * self.ends.keeps_inner}
        for k in range(len(self.ends.states)):
            data |= {f"c6{k}": c6[k], f"c12{k}": c12[k]}
            if isinstance(self.alchemy, Transformation):
                vanishes = np.min(c12, axis=0) <= 0
                data[f"core{k}"] = vanishes * _beutler_core(c6[k], c12[k], self.alchemy.soft_core)
        return {name: values for name, values in data.items() if values.any()}

    def dispersion(
        self, k: int, r: Value, included: Value, data: Mapping[str, Value], coupling: Value
    ) -> Value:
        """Return the Lennard-Jones energy of end state `k`, times its weight."""
        c6, c12 = data.get(f"c6{k}", 0), data.get(f"c12{k}", 0)
        if self.lennard_jones is None or not {f"c6{k}", f"c12{k}", f"mesh{k}"} & data.keys():
            return 0
        weight = self._weight(self.ends.states[k], data, coupling)
        softened = (
            soft_core.shifted if isinstance(self.alchemy, DualTopology) else soft_core.beutler
        )
        energy = softened(r, c6, c12, self._core(k, data, weight), self.lennard_jones)
        energy = np.where(included, energy, 0)
        if self.plain is not None and f"mesh{k}" in data:  # the mesh's part is never softened
            restored = data[f"mesh{k}"] * self.plain.restored(r, included, may_overlap=True)
            energy += soft_core.within(r, self.lennard_jones.cutoff, restored)
        return weight * energy

    def electrostatics(
        self, k: int, r: Value, included: Value, data: Mapping[str, Value], coupling: Value
    ) -> tuple[Value, Value]:
        """Return the fast and slow Coulomb energies of end state `k`, times its weight."""
        form, alchemy = self.form, self.alchemy
        if form is None or f"product{k}" not in data:
            return 0, 0
        weight = self._weight(self.ends.states[k], data, coupling)
        apparent = unsoftened = soft_core.shifted_distance(r, 0)
        if isinstance(alchemy, Transformation) and alchemy.soft_core.coulomb:
            apparent = soft_core.beutler_distance(r, self._core(k, data, weight))
            if self.softened_within < form.cutoff:
                apparent = np.where(r < self.softened_within, apparent, unsoftened)
        smooth = form.smooth(r * r)
        fast: Value
        slow: Value = 0
        if not form.has_mesh:
            bare = soft_core.within(apparent, form.cutoff, form.fast(apparent, True, None))
            fast = np.where(included, bare, smooth)
        elif self.splitting is None:  # the mesh's part is never softened
            fast = np.where(included, 1 / apparent - form.shift, 0) + smooth
        else:
            moved = coulomb.slow_part(unsoftened, form.cutoff, self.splitting)
            fast = np.where(included, 1 / apparent - moved, 0)
            slow = np.where(included, moved - form.shift, 0) + smooth
        strength = weight * data[f"product{k}"]
        return tuple(strength * soft_core.within(r, form.cutoff, part) for part in (fast, slow))

    @staticmethod
    def _weight(end: End, data: Mapping[str, Value], coupling: Value) -> Value:
        weight = end.weight(coupling)
        return np.where(data["inner"] > 0, 1, weight) if "inner" in data else weight

    def _core(self, k: int, data: Mapping[str, Value], weight: Value) -> Value:
        if isinstance(self.alchemy, Transformation):
            return data.get(f"core{k}", 0) * (1 - weight) ** self.alchemy.soft_core.power
        assert isinstance(self.alchemy, DualTopology)
        return self.alchemy.shift * (1 - weight)


def _beutler_core(c6: Floats, c12: Floats, settings: SoftCore) -> Floats:
    """Return α·σ⁶."""
    given, has_size = settings.sigma**6, (c6 > 0) & (c12 > 0)
    own = np.maximum(c12 / np.where(has_size, c6, 1), given * settings.coulomb)
    return np.asarray(settings.alpha * np.where(has_size, own, given))
