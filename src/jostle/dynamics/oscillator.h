// The Drude particle of a group's first atom, which the group's thread moves too.
//
// The pair has two motions. That of its centre of mass is thermal, and stands for the pair in the
// temperature and the pressure. The relative one is cold. Without DRUDE, none of this is compiled.
#pragma once

#include "dynamics/step.h"

struct Oscillators {
  const int* particles;  // for each stored atom; −1 where it has none
  real damping, kick;  // of the relative motion, as in Stepping
  real wall, wall_energy;  // the hard wall's distance, and the kT of a rebound
  int kinetic_column;
};

struct Oscillator {
  int atom = -1;
  Placement placement;
  Position position;
  SumRow sum;
  Vector stretch, before, velocity, move, change, excess_force{};
  real charge, inverse_mass, inverse_reduced_mass;
  real share;  // of the pair's mass; 0 beside a fixed parent

  INLINE explicit operator bool() const { return DRUDE && atom >= 0; }

  // Also clears the particle's forces.
  template <int ATOMS>
  INLINE void load(int particle, const Group<ATOMS>& group, const Position* positions,
                   const Motion* motions, const real* charges, const Placement* placements,
                   SumRow* forces, SumRow* excess) {
    if ((atom = particle) < 0) return;
    const Motion motion = motions[atom];
    placement = placements[atom], position = positions[atom], charge = charges[atom];
    sum = forces[placement.slot];
    forces[placement.slot] = {};
    if (MEASURE && IMPULSES) {
      excess_force = force_in(excess[placement.slot]);
      excess[placement.slot] = {};
    }
    stretch = (position - group.position[0]).template as<real>();
    before = velocity = velocity_in(motion);
    inverse_mass = motion[3];
    inverse_reduced_mass = inverse_mass + group.inverse_mass[0];
    share = group.inverse_mass[0] / inverse_reduced_mass;
  }

  INLINE Vector mean() const { return (before + velocity) * real(0.5); }

  // Finds the particle's `change` by friction and noise, and returns its parent's.
  INLINE Vector agitate(int parent, Vector of_parent, const int* atom_ids, const Stepping& stepping,
                        const Oscillators& all, int64 step) {
    const Vector relative = (VELOCITY_VERLET ? mean() : velocity) - of_parent;
    const Vector of_centre = agitation(parent, atom_ids, inverse_mass * share, stepping, step,
                                       of_parent + relative * share);
    const Vector random = Noise{stepping.seed, step, Purpose::LANGEVIN}.normals<real>(atom_ids[atom]);
    const Vector of_spring =
        random * (all.kick * square_root(inverse_reduced_mass)) - relative * all.damping;
    change = of_centre + of_spring * (1 - share);
    return of_centre - of_spring * share;
  }

  INLINE void take_change(real timestep) {
    velocity += change;
    move += change * (timestep * AGITATED_SHARE);
  }

  INLINE Vector next_stretch(Vector parent_move) const { return stretch + (move - parent_move); }

  INLINE bool passes(real length, Vector parent_move) const {
    const Vector next = next_stretch(parent_move);
    return dot(next, next) > length * length;
  }

  // Sends a particle that would pass the wall back from it, for what is left of the step.
  INLINE void rebound(Vector& parent_move, Vector& parent_velocity, const Oscillators& all,
                      real timestep) {
    const Vector next = next_stretch(parent_move), outward = normalised(next);
    const real speed = dot(velocity - parent_velocity, outward);
    const real overshoot = larger(dot(next, outward) - all.wall, real(0));
    const real time = overshoot < speed * timestep ? overshoot / speed : timestep;
    const real new_speed = square_root(all.wall_energy * inverse_mass);
    const Vector shift = outward * (overshoot + smaller(new_speed * time, all.wall));
    const Vector slowing = outward * (speed + new_speed);
    move -= shift * (1 - share), parent_move += shift * share;
    velocity -= slowing * (1 - share), parent_velocity += slowing * share;
  }

  // These two turn the parent's term of a sum into that of the pair's centre of mass.
  INLINE void add_half_step(Measurements& measured, Vector own, Vector of_parent) const {
    measured.add_half_step(own, inverse_mass);
    measured.add_half_step(own - of_parent, -inverse_reduced_mass);
  }

  INLINE void add_kinetic(Measurements& measured, Vector own, Vector of_parent) const {
    measured.add_kinetic(own, inverse_mass);
    measured.add_kinetic(own - of_parent, -inverse_reduced_mass);
  }

  INLINE real cold_energy(Vector own, Vector of_parent) const {
    return kinetic_energy(own - of_parent, inverse_reduced_mass);
  }

  // These two complete the parent's sums, and return their parts of the cold kinetic energy.
  // The first takes the parent's velocities before and after its kick and constraints.
  INLINE real measure_before(Measurements& measured, Vector parent_before, Vector parent_after,
                             Motion* on_step) const {
    add_half_step(measured, before, parent_before);
    if (!VELOCITY_VERLET) return cold_energy(before, parent_before) / 2;
    const Vector v = mean(), of_parent = (parent_before + parent_after) * real(0.5);
    on_step[atom] = {v.x, v.y, v.z, inverse_mass};
    add_half_step(measured, velocity, parent_after);
    add_kinetic(measured, v, of_parent);
    return cold_energy(v, of_parent);
  }

  INLINE real measure_after(Measurements& measured, Vector of_parent) const {
    measured.add_momentum(velocity, inverse_mass);
    if (VELOCITY_VERLET) return 0;
    add_half_step(measured, velocity, of_parent);
    add_kinetic(measured, velocity, of_parent);
    return cold_energy(velocity, of_parent) / 2;
  }

  // Moves the forces of the pair to its centre, in the virial. So the wall has no part in that.
  INLINE void centre_virial(Measurements& measured, Vector on_parent) const {
    const Vector force = force_in(sum) - excess_force;
    const Vector half = (force * (share - 1) + on_parent * share) * real(0.5);
    add_outer(measured.virial, stretch, half);
    add_outer(measured.virial, half, stretch);
    if (HOLDING_VIRIAL && share == 0)
      add_moment(measured.virial, position - stretch.as<double>(), -force.as<double>());
  }

  INLINE void store(Position* positions, Motion* motions, SortedAtom* sorted, const Cell& cell) const {
    const Position next = position + move.as<double>();
    positions[atom] = next;
    motions[atom] = {velocity.x, velocity.y, velocity.z, inverse_mass};
    sorted[placement.slot] = sorted_atom(next, charge, placement.images, cell);
  }
};
