"""Compiles every CUDA kernel with NVRTC, without a GPU, by setting up real simulations."""

import logging
import math
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import alchemical_systems
import drude_systems
import jostle
import systems
from jostle import PME, DrudeLangevin, Dynamics, Langevin, LennardJones, Nonbonded
from jostle.backends.base import Arithmetic
from jostle.backends.builds import Build
from jostle.backends.cpu.backend import CpuBackend
from jostle.backends.cuda.compiler import compile_cubin
from jostle.dynamics.engine import Engine
from jostle.offload.transfer import Transfer
from jostle.parallel.exchange import Post
from jostle.parallel.shares import Sets


class CompileOnly(CpuBackend):
    """Keeps arrays on the host and runs nothing, but builds kernels as the GPU back end does."""

    target = "cuda"
    resident_teams = 2048

    def __init__(self, architecture, arithmetic):
        super().__init__(1, arithmetic)
        self.architecture = architecture

    def capture(self, work):
        return lambda: None

    def fft(self, grid, spectrum, result):
        return [], []

    def _create_build(self, name, source):
        # Nothing runs this code, and the least optimisation takes half the time.
        arguments = name, source, self.architecture, ["--Ofast-compile=max"]
        build = Build(self._build_pool, partial(compile_cubin, *arguments))
        build.start()
        return build

    def binaries(self):
        return [module.binary.result() for module in self._modules.values()]


def setups():
    """Yield settings that between them use every kernel file, and every option of each."""
    baths = [
        jostle.VelocityRescale(300, atoms=[0, 1, 2]),
        jostle.Berendsen(300, atoms=[3, 4, 5]),
        jostle.NoseHoover(300, chain_length=3, atoms=[6, 7, 8]),
    ]
    yield systems.water(), Nonbonded(LennardJones(0.9), PME(0.9)), Dynamics(thermostat=baths)
    namd = Dynamics(
        integrator="velocity-verlet",
        thermostat=Langevin(300, atoms=systems.water().masses > 3.5),
        barostat=jostle.LangevinPiston(1, 0.2, 0.1, shape="flexible"),
        group_pressure=True,
    )
    yield systems.water(), Nonbonded(LennardJones(0.9), PME(0.9)), namd
    switched = LennardJones(0.8, modifier="force-switch", switch_distance=0.6)
    langevin = Dynamics(thermostat=Langevin(300))
    yield (
        systems.chains(mixing="table", every_kind=True),
        Nonbonded(switched, PME(0.9, order=6)),
        langevin,
    )

    distances = np.linspace(0.1, 0.9, 9)
    crowded = systems.with_sites()[0].with_forces(
        jostle.PairTable(distances, 1 / distances),
        jostle.PositionRestraints([0], [0, 0, 0], 1),
        jostle.SteeredPull([1, 2], [0, 0, 1], stiffness=1, speed=1),
    )
    crowded = replace(crowded, fixed=jostle.FixedAtoms([3, 4]), energy_groups={"a": [0, 1]})
    sums = Nonbonded(LennardJones(0.9, mesh=jostle.DispersionPME()), jostle.Ewald(0.9))
    yield crowded, sums, Dynamics(multiple_steps=jostle.MultipleTimeSteps(2, splitting="c1"))
    tangled = replace(systems.water(), fixed=jostle.FixedAtoms([0]))
    yield tangled, Nonbonded(), replace(langevin, multiple_steps=jostle.MultipleTimeSteps(2))
    surface = jostle.SurfaceArea(np.full(135, 0.17), np.ones((135, 4)), 2.0)
    solvated = replace(systems.gentle(), box=None).with_forces(surface)
    rescaling = Dynamics(thermostat=jostle.Rescale(300))
    yield solvated, Nonbonded(solvent=jostle.GeneralizedBorn(math.inf)), rescaling
    polar = drude_systems.swm4(125)
    polar = replace(polar, drude=replace(polar.drude, pair_tholes=np.eye(2)))
    yield polar, drude_systems.swm4_nonbonded(0.7), replace(namd, thermostat=DrudeLangevin(300))
    changing = alchemical_systems.transformation()[0]
    heavier = replace(changing.alchemy, masses=changing.masses + 1)
    yield replace(changing, alchemy=heavier), alchemical_systems.GROMACS, Dynamics()


def main():
    logging.disable()
    for architecture, arithmetic in [
        (75, Arithmetic()),
        (90, Arithmetic(double=True)),
        (120, Arithmetic(fixed_point=True)),
    ]:
        backend = CompileOnly(architecture, arithmetic)
        for number, setup in enumerate(setups()):
            engine = Engine(backend, *setup, tune=number == 0)
            engine.field.work(*[True] * 6)  # some terms wait until they are needed
            engine.descent(jostle.Minimization(), deterministic=False)
        Engine(
            backend,
            systems.argon().with_forces(jostle.CallbackForce(print)),
            Nonbonded(),
            Dynamics(),
        )
        Transfer(engine.field, wraps=True)
        Sets(engine.field.state, Post(engine.field.state, ranks=None))
        print(f"sm_{architecture}, {arithmetic}: {len(backend.binaries())} modules compile")


if __name__ == "__main__":
    main()
