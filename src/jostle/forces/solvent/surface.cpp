// The LCPO surface area; model/surface.py has the formula. A team works on one sphere.
//
// The spheres go into buckets on a grid at every evaluation, so no list can grow stale. A cell of
// the grid is at least as wide as two spheres reach. Without a box, the grid repeats through space.
#include "forces/cell.h"
#include "generated/surface_shape.h"

// The most that any bucket and any row of neighbours needed, where they overflowed.
struct Needs {
  int bucket, row, wider_box;
};

// A sphere's cell, or the number of cells along each axis.
struct Triple {
  int along[3];

  INLINE int index_in(const Triple& counts) const {
    return (along[0] * counts.along[1] + along[1]) * counts.along[2] + along[2];
  }
};

// x, y, z from the sphere whose row it is in, and the radius: the bits of four reals.
using Neighbour = Row<fixed, 4>;

// An entry names a sphere, and in its low bits which of the 27 cells around it was found in.
constexpr int CELLS_AROUND = 27, CELL_BITS = 5;

INLINE void ask_for(int* need, int size, Alarms* alarms) {
  atomic_max(need, size);
  alarms->room_needed = 1;
}

KERNEL(fill_buckets, const Position* positions, const Cell* cell, int sphere_count,
       const int* sphere_atoms, const real* radii, real reach, Triple most_cells,
       Triple* cell_counts, Triple* homes, SortedAtom* spheres, int* bucket_sizes, int* buckets,
       int bucket_width, Needs* needs, Alarms* alarms) {
  Triple counts = most_cells;
  if (cell->periodic) {
    UNROLL for (int axis = 0; axis < 3; ++axis) {
      const Vector normal{cell->inverse[0][axis], cell->inverse[1][axis], cell->inverse[2][axis]};
      const int fitting = int(inverse_sqrt(dot(normal, normal)) / reach);
      if (fitting < 1 && leads_launch()) ask_for(&needs->wider_box, 1, alarms);
      counts.along[axis] = clamp(fitting, 1, counts.along[axis]);
    }
  }
  if (leads_launch()) *cell_counts = counts;

  for (int sphere : my_items(sphere_count)) {
    const Position position = positions[sphere_atoms[sphere]];
    double rest[3] = {position.x - cell->origin[0], position.y - cell->origin[1],
                      position.z - cell->origin[2]};
    int images[3] = {};
    Triple home;
    UNROLL for (int axis = 2; axis >= 0; --axis) {
      const int count = counts.along[axis];
      const double turns =
          rest[axis] / (cell->periodic ? cell->vectors[axis][axis] : double(reach) * count);
      home.along[axis] = clamp(int((turns - floor(turns)) * count), 0, count - 1);
      if (cell->periodic) {
        images[axis] = int(floor(turns));
        for (int k = 0; k < axis; ++k) rest[k] -= turns * cell->vectors[axis][k];
      }
    }
    homes[sphere] = home;
    spheres[sphere] = sorted_atom(position, radii[sphere], images, *cell);
    const int bucket = home.index_in(counts), place = atomic_add(&bucket_sizes[bucket], 1);
    if (place < bucket_width)
      buckets[int64(bucket) * bucket_width + place] = sphere;
    else
      ask_for(&needs->bucket, place + 1, alarms);
  }
}

// Two overlapping spheres: the area of the first that the second buries, and for each sphere, the
// derivative of its buried area by the distance, over the distance.
template <class T>
struct Overlap {
  T area, slope, other_slope;

  INLINE Overlap(T r2, T radius, T other_radius) {
    const T inverse = inverse_sqrt(r2), excess = (radius - other_radius) * (radius + other_radius);
    const T ratio = excess * inverse * inverse;
    area = real(PI) * radius * (radius + radius - (r2 + excess) * inverse);
    slope = real(PI) * radius * (ratio - real(1)) * inverse;
    other_slope = -real(PI) * other_radius * (ratio + real(1)) * inverse;
  }
};

// One of the cells around a sphere, and the image of that sphere which lies next to it.
struct Visit {
  int bucket;
  SortedAtom origin;

  INLINE Visit(int which, SortedAtom sphere, Triple home, const Triple& counts, const Cell& cell)
      : origin(sphere) {
    const int steps[3] = {which / 9 - 1, which / 3 % 3 - 1, which % 3 - 1};
    UNROLL for (int axis = 0; axis < 3; ++axis) {
      const int moved = home.along[axis] + steps[axis];
      const int turns = (moved >= counts.along[axis]) - (moved < 0);
      home.along[axis] = moved - turns * counts.along[axis];
      UNROLL for (int k = 0; k <= axis; ++k)
        origin[k] -= fixed(signed_fixed(turns * cell.periodic)) * cell.fixed_vectors[axis][k];
    }
    bucket = home.index_in(counts);
  }
};

// Lists the spheres that overlap each sphere. They are put in order, so that sums over them do not
// depend on which reached a bucket first. Without a box, the grid has three cells or more a side.
TEAM_KERNEL(find_overlaps, const Cell* cell, const Placement* placements, int sphere_count,
            const int* sphere_atoms, const Triple* cell_counts, const Triple* homes,
            const SortedAtom* spheres, const int* bucket_sizes, const int* buckets,
            int bucket_width, int* entries, Neighbour* neighbours, int* neighbour_slots,
            real* buried_areas, int* row_sizes, int row_width, Needs* needs, Alarms* alarms) {
  const Cell box = *cell;
  const Triple counts = *cell_counts;
  for (int sphere : my_teams(sphere_count)) {
    const SortedAtom own = spheres[sphere];
    const real radius = same_bits<real>(own[3]);
    const Triple home = homes[sphere];
    const int64 row = int64(sphere) * row_width;
    int found = 0;
    for (int which = 0; which < CELLS_AROUND; ++which) {
      const Visit visit(which, own, home, counts, box);
      const int size = smaller(bucket_sizes[visit.bucket], bucket_width);
      for (int first = 0; first < size; first += LANES) {
        const Ints others = load_lanes(buckets + int64(visit.bucket) * bucket_width + first);
        const Row<Fixeds, 4> rows = gather(spheres, others);
        const Vector3<Reals> d = offset_from(visit.origin, rows, box.resolution);
        const Reals r2 = dot(d, d), touching = same_bits<Reals>(rows[3]) + radius;
        const Mask overlaps = (first + lane_index() < size) & (r2 < touching * touching) & (r2 > 0);
        if (found + LANES <= row_width)
          append(entries + row + found, others << CELL_BITS | which, overlaps);
        found += count_lanes(overlaps);
      }
    }
    if (found + LANES > row_width) {
      if (leads_team()) ask_for(&needs->row, found + LANES, alarms);
      found = 0;
    }
    if (leads_team()) row_sizes[sphere] = found;
    sync_team();

    for (int k : my_lane_items(found)) {
      const int entry = entries[row + k], other = entry >> CELL_BITS;
      int rank = 0;
      for (int m = 0; m < found; ++m) rank += entries[row + m] < entry;
      const Visit visit(entry & ((1 << CELL_BITS) - 1), own, home, counts, box);
      const Vector d = offset_from(visit.origin, spheres[other], box.resolution);
      neighbours[row + rank] = {same_bits<fixed>(d.x), same_bits<fixed>(d.y), same_bits<fixed>(d.z),
                                spheres[other][3]};
      const Overlap<real> pair(dot(d, d), radius, same_bits<real>(spheres[other][3]));
      buried_areas[row + rank] = pair.area;
      neighbour_slots[row + rank] = placements[sphere_atoms[other]].slot;
    }
  }
}

// Each lane takes a neighbour j of the team's sphere, and meets every other neighbour k. The
// weights include the tension. Also empties the buckets.
TEAM_KERNEL(add_areas, const Placement* placements, int sphere_count, const int* sphere_atoms,
            const real* radii, const real* weights, real force_factor, const Triple* cell_counts,
            const Triple* homes, int* bucket_sizes, const Neighbour* neighbours,
            const int* neighbour_slots, const real* buried_areas, const int* row_sizes,
            int row_width, SumRow* forces, int slot_capacity, double* totals, int energy_column,
            int virial_column) {
  forces = my_sum_copy(forces, slot_capacity);
  totals = my_total_copy(totals, TOTALS_WIDTH);
  for (int sphere : my_teams(sphere_count)) {
    if (leads_team()) bucket_sizes[homes[sphere].index_in(*cell_counts)] = 0;
    const int size = row_sizes[sphere];
    const int64 row = int64(sphere) * row_width;
    const real radius = radii[sphere], p1 = weights[4 * sphere], p2 = weights[4 * sphere + 1],
               p3 = weights[4 * sphere + 2], p4 = weights[4 * sphere + 3];
    const Reals alone = broadcast<Reals>(real(4 * PI) * radius * radius * p1);
    Reals energy = where(lane_index() == 0, alone, Reals{}), virial[6] = {};
    Vector3<Reals> own_force{};

    for (int first = 0; first < size; first += LANES) {
      const Mask is_listed = first + lane_index() < size;
      const Row<Fixeds, 4> bits = gather(neighbours + row, first + lane_index());
      const Vector3<Reals> to_j{same_bits<Reals>(bits[0]), same_bits<Reals>(bits[1]),
                                same_bits<Reals>(bits[2])};
      const Reals radius_j = same_bits<Reals>(bits[3]);
      const Overlap<Reals> ij(dot(to_j, to_j), broadcast<Reals>(radius), radius_j);
      const Reals weight_j = p3 + p4 * ij.area;
      Reals buried{};
      Vector3<Reals> force{};
      for (int k = 0; k < size; ++k) {
        const Neighbour other = neighbours[row + k];
        const Vector to_k{same_bits<real>(other[0]), same_bits<real>(other[1]),
                          same_bits<real>(other[2])};
        const real radius_k = same_bits<real>(other[3]);
        const real weight_k = p3 + p4 * buried_areas[row + k];
        const Vector3<Reals> d{to_k.x - to_j.x, to_k.y - to_j.y, to_k.z - to_j.z};
        const Reals r2 = dot(d, d), touching = radius_j + radius_k;
        const Mask overlaps = is_listed & (r2 < touching * touching) & (r2 > 0);
        const Overlap<Reals> jk(r2, radius_j, broadcast<Reals>(radius_k));
        buried += where(overlaps, jk.area, Reals{});
        force += d * where(overlaps, weight_j * jk.slope + weight_k * jk.other_slope, Reals{});
      }
      const Vector3<Reals> pull = to_j * where(is_listed, (p2 + p4 * buried) * ij.slope, Reals{});
      own_force += pull;
      force -= pull;
      if (OBSERVE) {
        energy += where(is_listed, p2 * ij.area + weight_j * buried, Reals{});
        add_outer(virial, to_j, force);
      }
      force = force * broadcast<Reals>(force_factor);
      scatter_add<3>(forces, load_lanes(neighbour_slots + row + first),
                     {force.x, force.y, force.z, Reals{}}, is_listed);
    }

    own_force = own_force * broadcast<Reals>(force_factor);
    scatter_add<3>(forces, Ints{} + placements[sphere_atoms[sphere]].slot,
                   {own_force.x, own_force.y, own_force.z, Reals{}}, lane_index() < size);
    if (OBSERVE) add_total(totals + energy_column, energy);
    UNROLL for (int k = 0; k < 6 * OBSERVE; ++k) add_total(totals + virial_column + k, virial[k]);
  }
}
