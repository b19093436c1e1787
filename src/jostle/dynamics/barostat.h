// The barostats. Each finds a strain: xx, yy and zz are logarithms of the edges' factors, and xy,
// xz and yz add that much of the second coordinate to the first.
#pragma once

#include "dynamics/random.h"
#include "dynamics/scaling.h"
#include "forces/cell.h"
#include "generated/dynamics.h"

// Mirrors _KINDS in barostat.py.
enum PressKind { CELL_RESCALE, BERENDSEN_PRESS, PARRINELLO_RAHMAN, LANGEVIN_PISTON };

// The pair list's plan for the cell allows for a stretch, and a slide of a box vector in nm, of
// this size at once; see forces/cell.py.
constexpr double LARGEST_STRETCH = 0.05, LARGEST_SLIDE = 0.01;
// In units of one move's variance. A start far from equilibrium lacks noise for no more moves.
constexpr double MAX_EXCESS_VARIANCE = 10;

struct PressStep {
  const Press& press;
  Cell& cell;
  Memory& memory;
  Noise noise;
  double thermal_energy, size, pressure[6];

  INLINE bool has_inertia() const { return press.kind >= PARRINELLO_RAHMAN; }

  // Adds up value(k) over the components that move with `component`.
  template <class Value>
  INLINE double over_ties(int component, Value value) const {
    double sum = 0;
    for (int k = 0; k < 6; ++k) sum += press.leaders[k] == press.leaders[component] ? value(k) : 0;
    return sum;
  }

  INLINE double ties(int component) const {
    return over_ties(component, [](int) { return 1.0; });
  }

  INLINE double excess(int component) const {
    const double tension = press.surface_tension / cell.vectors[2][2];
    const auto own = [&](int k) { return pressure[k] - press.pressure[k] + (k < 2 ? tension : 0); };
    return over_ties(component, own) / ties(component);
  }

  INLINE double gaussian(int component) const {
    return noise.normals<real>(press.leaders[component]).x;
  }

  // The squared length of the column of box vectors that a component's strain is a multiple of.
  INLINE double lever_squared(int component) const {
    const int column = component < 3 ? component : component == 3 ? 1 : 2;
    double sum = 0;
    for (int row = column; row < 3; ++row) sum += cell.vectors[row][column] * cell.vectors[row][column];
    return sum;
  }

  INLINE double piston_mass() const {
    return press.bodies * thermal_energy * press.time_constant * press.time_constant;
  }

  // The rate of change of the strain rate, friction aside.
  INLINE double acceleration(int k) const {
    if (press.kind == LANGEVIN_PISTON) return (size * excess(k) + thermal_energy) / piston_mass();
    const double longest = larger(cell.vectors[0][0], larger(cell.vectors[1][1], cell.vectors[2][2]));
    const double frequency = 2 * PI / press.time_constant;
    const double inverse_mass = frequency * frequency * press.compressibility[k] / (3 * longest);
    const double levers = over_ties(k, [&](int tied) { return lever_squared(tied); }) / ties(k);
    return size * inverse_mass * excess(k) / levers - (k < 3 ? memory.rate[k] * memory.rate[k] : 0);
  }

  // The work that a strain does on the system, at this step's pressure.
  INLINE double work_of(const double* strain) const {
    double work = 0;
    for (int k = 0; k < 6; ++k) work -= size * pressure[k] * strain[k];
    return work;
  }

  // The work of a move of a box without inertia. Berendsen's leaves the velocities alone, and so
  // does none against the momentum flux of the groups' centres, which is taken from equipartition.
  INLINE double relaxation_work(const double* strain, const double* momentum_flux) const {
    double work = work_of(strain) * (1 + (strain[0] + strain[1] + strain[2]) / 2);
    for (int k = 0; k < 6 * (press.kind == BERENDSEN_PRESS); ++k)
      work += press.translation_fraction * momentum_flux[k] * strain[k];
    return work;
  }

  // A box with inertia takes a velocity Verlet step while the atoms' fractional places stand
  // still. So it is kicked by the pressure just before its move, and again just after: with one
  // kick, the pressure's noise would heat it with no friction to match.
  INLINE void kick() const {
    for (int k = 0; k < 6; ++k) {
      const int leader = press.leaders[k];
      if (leader == k) memory.rate[k] += acceleration(k) * press.elapsed / 2;
      if (leader >= 0) memory.rate[k] = memory.rate[leader];
    }
  }

  INLINE double drift(int k) const {
    const double before = memory.rate[k];
    if (press.kind == LANGEVIN_PISTON) {
      const double kept = exp(-press.elapsed / press.decay);
      const double variance = (1 - kept * kept) * thermal_energy / (piston_mass() * ties(k));
      memory.rate[k] = kept * before + square_root(variance) * gaussian(k);
    }
    return (before + memory.rate[k]) * press.elapsed / 2;
  }

  // Berendsen's relaxation, to which Bernetti and Bussi (2020) add the noise that it lacks. Sets
  // the `strain` of each leader.
  //
  // Over a finite interval the pressure's own noise moves the box too. With the full noise on top,
  // the volume's variance would be too large by interval/(2 tau) times the ratio of the instantaneous
  // bulk modulus to 1/compressibility. So the noise gets the covariance σ² − d⊗d, where d is the
  // relaxation. The mean square of a move is then σ², which makes ⟨strain · force⟩ = −kT exact at
  // any interval. Where d exceeds σ, the next moves make up the rest.
  INLINE void relax(double* strain) const {
    double sigma[6] = {}, direction[6] = {}, random[6] = {}, length_squared = 0, projection = 0;
    for (int k = 0; k < 6; ++k) {
      if (press.leaders[k] != k) continue;
      const double compliance = press.compressibility[k] * press.elapsed / (3 * press.time_constant);
      strain[k] = compliance * excess(k);
      if (press.kind != CELL_RESCALE || thermal_energy <= 0) continue;
      sigma[k] = square_root(2 * thermal_energy * compliance / (size * ties(k)));
      direction[k] = strain[k] / sigma[k];
      random[k] = gaussian(k);
      length_squared += direction[k] * direction[k];
      projection += direction[k] * random[k];
    }
    const double surplus = length_squared + memory.excess_variance, removed = smaller(surplus, 1.0);
    memory.excess_variance = smaller(surplus - removed, MAX_EXCESS_VARIANCE);
    const double shrinkage =
        length_squared > 0 ? (1 - square_root(1 - removed)) * projection / length_squared : 0;
    for (int k = 0; k < 6; ++k) strain[k] += sigma[k] * (random[k] - shrinkage * direction[k]);
  }

  // Changes the box, and says how atoms must follow. Returns false if that is too much at once.
  INLINE bool move(Strain& result) const {
    result = {};
    if (has_inertia()) kick();
    double* strain = memory.last_strain;
    for (int k = 0; k < 6; ++k) strain[k] = 0;
    if (!has_inertia()) relax(strain);
    Strain found{};
    for (int k = 0; k < 6; ++k) {
      const int leader = press.leaders[k];
      if (leader < 0) continue;
      strain[k] = leader < k ? strain[leader] : has_inertia() ? drift(k) : strain[k];
      memory.rate[k] = memory.rate[leader];
      const double limit = k < 3 ? LARGEST_STRETCH : LARGEST_SLIDE / square_root(lever_squared(k));
      if (!(fabs(strain[k]) < limit)) return false;
      const real stretch = found.stretch[k] = k < 3 ? expm1(real(strain[k])) : strain[k];
      if (press.kind != BERENDSEN_PRESS) found.slow[k] = k < 3 ? stretch / (1 + stretch) : stretch;
    }
    for (int row = 0; row < 3; ++row) {
      const Position vector = box_vector(cell, row), moved = vector + found.shift(vector);
      cell.vectors[row][0] = moved.x, cell.vectors[row][1] = moved.y, cell.vectors[row][2] = moved.z;
    }
    result = found;
    return true;
  }
};
