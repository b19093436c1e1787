// An energy of each listed atom's own position, or of their centre of mass, and of the time.
//
// It works in double precision, since neither a position nor a time is small.
#include "forces/cell.h"

struct Outcome {
  double energy, power;  // the power is the energy's slope in time
  Position force;
};

#include "generated/external_function.h"

// Where an atom is held: a point that follows the box, in its fractions, plus a rigid offset. For a
// force that is no restraint, it is the lattice vector that the atom's position is counted from.
struct Reference {
  Position fractions, offset;

  INLINE Position in(const Cell& cell) const {
    return offset + box_vector(cell, 0) * fractions.x + box_vector(cell, 1) * fractions.y +
           box_vector(cell, 2) * fractions.z;
  }
};

// Each item sums one run of atoms, so that the centre does not depend on the order of threads.
KERNEL(sum_centre, const Position* positions, const int* atoms, const double* shares, int count,
       int runs, const Reference* references, const Cell* cell, Position* partial_centres) {
  for (int run : my_items(runs)) {
    Position sum{};
    for (int k = run; k < count; k += runs)
      sum += (positions[atoms[k]] - references[k].in(*cell)) * shares[k];
    partial_centres[run] = sum;
  }
}

KERNEL(external, const Position* positions, const Placement* placements, const Cell* cell,
       const Clock* clock, const int* atoms, int count, const double* parameters,
       const Reference* references, const double* shares, int runs,
       const Position* partial_centres, SumRow* forces, int slot_capacity, double* totals,
       int energy_column, int virial_column, int work_column, int hidden_column, Chosen chosen) {
  forces = my_sum_copy(forces, slot_capacity);
  const double time = clock->start_time + clock->current * clock->timestep;
  double energy = 0, power = 0, moments[9] = {};
  Position centre{};
  for (int run = 0; run < runs * ON_CENTRE; ++run) centre += partial_centres[run];
  for (int item : my_items(count)) {
    const int term = chosen(item);
    const Reference reference = references[term];
    Position lever = positions[atoms[term]] - reference.in(*cell);
    Position place = ON_CENTRE ? centre : lever;
    if (RESTRAINED) {
      place = displacement({}, lever, *cell).as<double>();
      lever = reference.offset + place;
    }
    const double* own = parameters + (ON_CENTRE ? 0 : int64(term) * PARAMETERS);
    const Outcome outcome = Traced::evaluate(place, time, own);
    const double share = ON_CENTRE ? shares[term] : 1;
    const Vector force = (outcome.force * share).as<real>();
    add_row<3>(forces[placements[atoms[term]].slot], {force.x, force.y, force.z, 0});
    energy += outcome.energy * share;
    power += outcome.power * share;
    if (OBSERVE && IN_VIRIAL) add_moment(moments, lever, outcome.force * share);
  }
  totals = my_total_copy(totals, TOTALS_WIDTH);
  if (DRIVEN) add_total(totals + work_column, power * clock->timestep);
  // By the trapezoid rule, half of this step's work is still to come when it is observed.
  if (DRIVEN && OBSERVE) add_total(totals + hidden_column, power * clock->timestep / 2);
  if (OBSERVE) add_total(totals + energy_column, energy);
  UNROLL for (int k = 0; k < 9 * OBSERVE * IN_VIRIAL; ++k)
    add_total(totals + virial_column + k, moments[k]);
}
