// The parts of a step that groups and networks share: the kick, the noise and the sums.
//
// Stored velocities are always half a step behind. VELOCITY_VERLET changes the velocity of the
// kinetic energy, to the mean of the two half steps, and where Langevin's friction and noise act.
#pragma once

#include "dynamics/group.h"
#include "dynamics/random.h"
#include "generated/dynamics.h"

struct Stepping {
  real timestep, longest_move;
  real damping, kick;  // Langevin: v ← (1 − damping)·v + kick·ξ/√m
  uint64 seed;
  // With VARIED_LANGEVIN: each atom's damping and thermostat, and each thermostat's kT.
  const Row<real, 2>* frictions;
  const real* thermal_energies;
};

INLINE real mass_from(real inverse_mass) {
  return FIXED_ATOMS && inverse_mass == 0 ? 0 : 1 / inverse_mass;
}

INLINE real kinetic_energy(Vector v, real inverse_mass) {
  return real(0.5) * mass_from(inverse_mass) * dot(v, v);
}

INLINE Vector force_in(SumRow row) { return {from_sum(row[0]), from_sum(row[1]), from_sum(row[2])}; }

// Applies an atom's force, and finds its unconstrained `move`. Or calls fail(kind), and says so.
template <class Fail>
INLINE bool kick(SumRow sum, real inverse_mass, Stepping stepping, Vector& velocity, Vector& move,
                 Fail fail) {
  const Vector f = force_in(sum);
  if (FIXED_POINT && sum[3]) return fail(Failure::FORCE), false;
  velocity += f * (inverse_mass * stepping.timestep);
  move = velocity * stepping.timestep;
  if (dot(move, move) < stepping.longest_move * stepping.longest_move) return true;
  return fail((f.x + f.y + f.z) * 0 == 0 ? Failure::SPEED : Failure::FORCE), false;
}

// Friction and noise act on the step itself under velocity Verlet, as in NAMD (Brünger, Brooks and
// Karplus, 1984), and else in the middle of the drift (Goga and others, 2012). This is the share of
// the drift that is left for them, and for the constraints that follow.
constexpr real AGITATED_SHARE = VELOCITY_VERLET ? 1 : 0.5;

// Returns the change that they make to `velocity`.
INLINE Vector agitation(int atom, const int* atom_ids, real inverse_mass, const Stepping& stepping,
                        int64 step, Vector velocity) {
  real damping = stepping.damping, size = stepping.kick * square_root(inverse_mass);
  if (VARIED_LANGEVIN) {
    const Row<real, 2> friction = stepping.frictions[atom];
    damping = friction[0];
    if (damping == 0) return {};
    const real thermal_energy = stepping.thermal_energies[int(friction[1])];
    size = square_root(thermal_energy * damping * (2 - damping) * inverse_mass);
  }
  const Vector random = Noise{stepping.seed, step, Purpose::LANGEVIN}.normals<real>(atom_ids[atom]);
  return random * size - velocity * damping;
}

INLINE Vector velocity_in(Motion motion) { return {motion[0], motion[1], motion[2]}; }

INLINE Motion as_motion(Vector v, real inverse_mass) { return {v.x, v.y, v.z, inverse_mass}; }

// A thread's share of the whole-system sums.
//
// The pressure takes Σ m v⊗v as the mean over the two half steps, under every integrator. Only that
// obeys the virial theorem of the discrete trajectory: with the velocities on the step, a bond of
// frequency ω would lower the pressure by a fraction (ω dt/2)² of its kT/V.
struct Measurements {
  double virial[9] = {}, momentum_flux[6] = {}, momentum[3] = {};
  double impulse_virial[9] = {};  // what impulses add to the constraints' `virial`
  double kinetic = 0;  // what a thermostat measures: on the step, or else half a step after it
  double hidden = 0;  // see DeviceState.hidden_column

  INLINE void add_half_step(Vector v, real inverse_mass) {
    add_outer(momentum_flux, v, v * (real(0.5) * mass_from(inverse_mass)));
  }

  INLINE void add_kinetic(Vector v, real inverse_mass) {
    kinetic += kinetic_energy(v, inverse_mass);
  }

  // Under velocity Verlet. `after` has no friction or noise, which add nothing on average.
  INLINE void add_on_step(Vector before, Vector after, real inverse_mass, Motion& on_step) {
    const Vector v = (before + after) * real(0.5);
    add_half_step(after, inverse_mass);
    add_kinetic(v, inverse_mass);
    on_step = {v.x, v.y, v.z, inverse_mass};
  }

  // Takes the velocity at the end of the update.
  INLINE void add_after(Vector v, real inverse_mass) {
    if (!VELOCITY_VERLET) add_half_step(v, inverse_mass), add_kinetic(v, inverse_mass);
    add_momentum(v, inverse_mass);
  }

  INLINE void add_momentum(Vector v, real inverse_mass) {
    const Vector p = v * mass_from(inverse_mass);
    momentum[0] += p.x;
    momentum[1] += p.y;
    momentum[2] += p.z;
  }

  // All the threads of a team must call it together.
  INLINE void commit(double* totals, Columns columns) const {
    UNROLL for (int k = 0; k < 6; ++k) {
      add_total(totals + columns.constraint_virial + k, virial[k]);
      add_total(totals + columns.momentum_flux + k, momentum_flux[k]);
      if (IMPULSES) add_total(totals + columns.impulse_virial + k, impulse_virial[k]);
      if (k < 3) add_total(totals + columns.momentum + k, momentum[k]);
      if (k < 3 && HOLDING_VIRIAL) add_total(totals + columns.constraint_virial + 6 + k, virial[6 + k]);
    }
    add_total(totals + columns.kinetic, kinetic);
    if (IMPLICIT_FRICTION) add_total(totals + columns.hidden, hidden);
  }
};

// Nosé-Hoover friction under leapfrog: v ← [(1 − φ) v + F dt/m] / (1 + φ). See nose_hoover.py.
struct ImplicitFriction {
  const Memory* memory;
  const Bath* baths;
  const Part* part_table;
  const uint8* parts;  // each atom's; null where there is only one
  int64 interval;

  INLINE bool is_due(int64 step) const {
    return IMPLICIT_FRICTION && (step + interval - 1) % interval == 0;
  }

  // Scales `velocity`, and the `inverse_mass` that the kick is to use. Returns the change in the
  // kinetic energy of the last half step, whose work has been counted already.
  INLINE real apply(int atom, Vector& velocity, real& inverse_mass) const {
    const int bath = part_table[parts ? parts[atom] : 0].bath;
    if (bath < 0) return 0;
    const real phi = memory->baths[bath][0] * baths[bath].friction_time, weight = 1 / (1 + phi);
    const real change = -4 * phi * weight * weight * kinetic_energy(velocity, inverse_mass);
    velocity -= velocity * (2 * phi * weight);
    inverse_mass *= weight;
    return change;
  }
};
