"""Runs on every rank: compares divided simulations with whole ones, and prints what it finds."""

import json
import logging
import os
import sys
import time
from dataclasses import asdict, replace

import numpy as np
import pytest

import drude_systems
import jostle
import systems
from jostle import PME, Dynamics, LennardJones, Nonbonded, PairList, Simulation, Terms
from jostle.backends.ranks import mpi, world
from jostle.parallel import exchange, node_memory
from reference import relative_error

# A list that misses no pair, so that runs agree however their atoms are clustered. It is short
# enough for a halo to leave some atoms out.
EXACT = Nonbonded(LennardJones(0.6), PME(0.6), pair_list=PairList(radius=0.75, interval=4))
WIDE = PairList(radius=1.05, interval=8)


def pressed():
    """Water in a triclinic cell, with constant forces, a barostat, and terms between far atoms."""
    system, generator = systems.water(1728, systems.SKEWED), np.random.default_rng(1)
    far = generator.permutation(len(system))[:60].reshape(-1, 3)
    pushes = generator.normal(0, 20, (100, 3))
    system = replace(system, bonded={"angle": Terms(far, np.tile([1.5, 2.0], (20, 1)))})
    dynamics = Dynamics(
        thermostat=jostle.VelocityRescale(300, 0.1),
        barostat=jostle.CellRescale(1, 2, interval=10),
        energy_interval=10,
        seed=1,
    )
    return system.with_forces(jostle.ConstantForce(np.arange(0, 5000, 50), pushes)), EXACT, dynamics


def crowded():
    """Sites, two meshes, multiple time steps, fixed atoms, groups, restraints and pulling."""
    system = systems.with_sites()[0]
    system = replace(system, fixed=jostle.FixedAtoms([3, 50])).with_forces(
        jostle.PositionRestraints([0, 77], system.positions[[0, 77]] + 0.1, 100),
        jostle.SteeredPull([1, 62, 120], [0, 0, 1], stiffness=1, speed=100),
        jostle.PairPotential(lambda r: (0.9 - r) ** 2, 0.9),
    )
    halves = np.arange(len(system)) < 70, (np.arange(len(system)) >= 70) & (system.masses > 0)
    dynamics = Dynamics(
        0.0002,
        thermostat=[jostle.VelocityRescale(100, 0.01, atoms=each) for each in halves],
        multiple_steps=jostle.MultipleTimeSteps(4, short_range=2, splitting="c1"),
        energy_interval=8,
        seed=1,
    )
    return (
        system,
        Nonbonded(LennardJones(0.9, mesh=jostle.DispersionPME()), PME(0.9), pair_list=WIDE),
        dynamics,
    )


def polarizable():
    """Drude water under velocity Verlet and a piston, in a cell narrower than two cutoffs."""
    dynamics = Dynamics(
        0.001,
        integrator="velocity-verlet",
        thermostat=jostle.DrudeLangevin(300),
        barostat=jostle.LangevinPiston(1, 0.2, 0.1, shape="flexible"),
        group_pressure=True,
        energy_interval=10,
        seed=1,
    )
    return (
        drude_systems.swm4(125),
        replace(drude_systems.swm4_nonbonded(0.9), pair_list=WIDE),
        dynamics,
    )


def stars():
    """Every size of constraint group, with no mesh."""
    bath = jostle.Langevin(300)
    return (
        systems.stars(),
        Nonbonded(LennardJones(0.9), pair_list=WIDE),
        Dynamics(thermostat=bath, seed=1),
    )


def sparse():
    """Two waters, which leave some ranks with no atom."""
    system = replace(systems.water(2), box=jostle.Box([3.0] * 3))
    return system, EXACT, Dynamics(thermostat=jostle.VelocityRescale(300, 0.1), seed=1)


def differences(divided, whole):
    found, expected = divided.energies(), whole.energies()
    scale = np.abs(list(expected.terms.values())).max()
    tensors = ["virial", *["group_pressure_tensor"] * (expected.group_pressure_tensor is not None)]
    return {
        "forces": relative_error(divided.forces(), whole.forces()),
        "energies": max(abs(found.terms[k] - value) for k, value in expected.terms.items()) / scale,
        "kinetic": abs(found.kinetic / expected.kinetic - 1),
        "conserved": abs((found.conserved or 0) - (expected.conserved or 0)) / scale,
        "positions": np.abs(divided.positions - whole.positions).max(),
        "velocities": relative_error(divided.velocities, whole.velocities),
        "box": relative_error(divided.box.vectors, whole.box.vectors),
    } | {name: relative_error(getattr(found, name), getattr(expected, name)) for name in tensors}


def pruned():
    """The pressed water, with lists that are pruned between searches and still miss no pair."""
    system, physics, dynamics = pressed()
    return (
        system,
        replace(physics, pair_list=PairList(drift_tolerance=1e-14, pressure_tolerance=None)),
        dynamics,
    )


def compare(setup, steps, ranks, **options):
    """Return the differences at the start and after some steps, and the atoms that migrated."""
    divided = Simulation(*setup(), ranks=ranks, **options)
    whole = Simulation(*setup(), **options)
    start = differences(divided, whole)
    for simulation in (divided, whole):
        simulation.run(steps // 2)
        simulation.positions += 0.3  # so that many atoms change owner
        simulation.run(steps // 2)
    return {
        "start": start,
        "end": differences(divided, whole),
        "migrations": divided._engine.field.domain.migrations,
        "helped": [each["rows done for others"] for each in divided._engine.traffic()],
        "plan": asdict(divided._engine.field.pairs.plan),
    }


def recover(ranks, **options):
    """Make the lists and the mesh's rows too small, change the box, and minimise."""
    divided, whole = (Simulation(*pressed(), ranks=each, **options) for each in (ranks, None))
    field = divided._engine.field
    field._stray = -0.01 - (field.pairs.plan.outer_radius - field.cutoff)
    for pairs in field._lists:
        pairs.widths = np.array([64.0, 64.0, 32.0])
        pairs._allocate()
    for simulation in (divided, whole):
        simulation.run(30)
        simulation.box = jostle.Box(simulation.box.vectors * [1.2, 1, 1])
        simulation.minimize(jostle.Minimization("steepest", steps=20))
        simulation.run(30)
    widened = field._stray
    for simulation in (divided, whole):
        simulation.run(1)
    # As if atoms had strayed on the last step, which only a measurement then sees.
    field.state.backend.run(field.meshes[0].follow(field.cell.read_vectors(), margin=-0.15))
    divided._engine._stepper._forces.cache_clear()
    return {"end": differences(divided, whole), "stray": widened, "step": divided.step}


def drift(steps, ranks, **options):
    """Return the drift of melted water at the benchmark's settings, and the atoms that migrated."""
    dynamics = Dynamics(thermostat=jostle.VelocityRescale(300, 1.0), seed=1)
    melting = replace(dynamics, thermostat=jostle.VelocityRescale(300, 0.02))
    simulation = Simulation(
        systems.water(1728),
        Nonbonded(LennardJones(0.9), PME(0.9)),
        melting,
        ranks=ranks,
        tune=True,
        **options,
    )
    simulation.run(1500)
    simulation.dynamics = dynamics
    result = simulation.run(steps)
    return {"drift": result.drift, "migrations": simulation._engine.field.domain.migrations}


def script(folder, ranks, **options):
    """Do as a user's script might: draw at random on each rank, and write files from one."""
    physics, own = Nonbonded(LennardJones(0.6)), np.random.default_rng(ranks.rank)

    def drawn(generator):
        system = systems.argon(216)
        shaken = system.positions + generator.normal(0, 0.01, (216, 3))
        return replace(system, positions=shaken).with_temperature(90, generator.integers(99))

    def refusal(system, dynamics, physics=physics):
        with pytest.raises(jostle.InputError) as raised:
            Simulation(system, physics, dynamics, ranks=ranks, **options)
        return str(raised.value)

    class Watcher(jostle.Reporter):
        frames = ()

        def frame_intervals(self):
            return [3]

        def wants_forces(self, step):
            return step == 6

        def on_frame(self, frame):
            self.frames += (frame,)

    dynamics, found, watcher = Dynamics(seed=1), {}, Watcher()
    argon, first = drawn(own), np.random.default_rng(0)
    divided = Simulation(argon, physics, dynamics, ranks=ranks, **options)
    whole = Simulation(drawn(first), physics, dynamics, **options)
    found["start"] = differences(divided, whole)
    for simulation, generator in ((divided, own), (whole, first)):
        simulation.positions = drawn(generator).positions
        simulation.draw_velocities(90, generator.integers(99))
    divided.run(6, [] if ranks.rank else [watcher])
    whole.run(6)
    found["end"] = differences(divided, whole)
    found["frames"] = [[frame.step, frame.forces is not None] for frame in watcher.frames]
    for _ in range(5):
        jostle.save_checkpoint(f"{folder}/run.checkpoint", divided)
    found["saved"] = ranks.allgather(jostle.load_checkpoint(f"{folder}/run.checkpoint").step)
    umbrella = jostle.BondPotential(lambda r: (r - ranks.rank) ** 2, [[0, 1]], name="umbrella")
    both = [jostle.BondPotential(lambda r: r, [[0, 1]], name=name) for name in ("pull", "push")]
    found["refusals"] = [
        refusal(argon.with_forces(*(both[::-1] if ranks.rank else both)), dynamics),
        refusal(replace(argon, masses=argon.masses + ranks.rank), dynamics),
        refusal(argon.with_forces(umbrella), dynamics),
        refusal(argon, Dynamics(seed=2**30 + ranks.rank)),
        refusal(
            argon, dynamics, replace(physics, pair_list=PairList(radius=1, interval=ranks.rank + 1))
        ),
    ]
    return found


def with_device_buffers(ranks):
    """Stand in for a CUDA-aware MPI: a communicator that takes only arrays on the GPU."""
    sending, receiving, wait = [], [], exchange.Post.wait

    class Aware(mpi().Intracomm):
        def Isend(self, part, *address):
            sending.append(part.get())
            return super().Isend(sending[-1], *address)

        def Irecv(self, part, *address):
            staged = np.empty_like(part.get())
            receiving.append((super().Irecv(staged, *address), staged, part))
            return receiving[-1][0]

    def wait_and_copy(post, requests):
        wait(post, requests)
        for request, staged, part in receiving:
            if not request:
                post.backend.write(part, staged)
        receiving[:] = [each for each in receiving if each[0]]

    exchange.is_cuda_aware, exchange.Post.wait = lambda: True, wait_and_copy
    return Aware(ranks)


def hold_up_first_rank(ranks):
    """Make it sleep at each exchange, and leave its pairs until last."""

    def sleep_and_wait(post, requests):
        time.sleep(0.002)
        mpi().Request.Waitall(requests)

    if ranks.rank == 0:
        exchange.Post.wait = sleep_and_wait


def put_on_nodes(ranks, count):
    """Deal the ranks out to nodes, between which memory is not shared."""
    processes, can_open = ranks.allgather(str(os.getpid())), node_memory._can_open
    own = processes[ranks.rank % count :: count]
    node_memory._can_open = lambda path, name: path.parts[2] in own and can_open(path, name)


def main(device, precision, threads, *tasks):
    logging.disable()
    ranks, found = world(), {}
    options = {"device": device, "precision": precision, "threads": int(threads)}
    for task in tasks:
        name, _, argument = task.partition(":")
        if name == "direct":
            ranks = with_device_buffers(ranks)
        elif name == "lag":
            hold_up_first_rank(ranks)
        elif name == "nodes":
            put_on_nodes(ranks, int(argument))
        elif name == "recover":
            found[name] = recover(ranks, **options)
        elif name == "script":
            found[name] = script(argument, ranks, **options)
        elif name == "drift":
            found[name] = drift(int(argument), ranks, **options)
        else:
            found[name] = compare(globals()[name], int(argument), ranks, **options)
        print(task, "is done", file=sys.stderr, flush=True)
    if ranks.rank == 0:
        print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
