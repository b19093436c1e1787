// What a search needs from each atom to divide a system: its owner, who borrows it, and its rows of
// the mesh. Lists fill in no fixed order, and their counts go on past their capacity.
#include "forces/cell.h"
#include "forces/ewald/grid.h"
#include "generated/sets.h"

// Lists the items whose first atom is in one of the `wanted` sets, which has a bit for each. With a
// `width` of 0, the items are the atoms.
KERNEL(select_items, const int* table, int width, int count, const uint8* sets, int wanted,
       int* list, int capacity, int* length) {
  for (int item : my_items(count)) {
    if (!(wanted >> sets[width ? table[int64(item) * width] : item] & 1)) continue;
    const int place = atomic_add(length, 1);
    if (place < capacity) list[place] = item;
  }
}

// Borrows whatever the listed items read and the rank lacks.
KERNEL(borrow_for_items, const int* table, int width, const int* list, int count, uint8* sets) {
  for (int item : my_items(count)) {
    for (int k = 1; k < width; ++k) {
      uint8& set = sets[table[int64(list[item]) * width + k]];
      if (set == ABSENT) set = LISTED;
    }
  }
}

// Puts the atoms that are in one of the `wanted` sets into another.
KERNEL(move_to_set, const int* rows, int count, uint8* sets, int wanted, int set) {
  for (int row : my_items(count))
    if (wanted >> sets[rows[row]] & 1) sets[rows[row]] = set;
}

// Where an atom's leader lies in the brick, and the way from there to the atom.
struct Whereabouts {
  double leader[3];
  Vector arm;

  INLINE Whereabouts(int atom, const int* leaders, const Position* positions, const Cell& cell) {
    Position place = positions[leaders[atom]];
    arm = displacement(place, positions[atom], cell);
    wrap_into_brick(place, cell);
    leader[0] = place.x, leader[1] = place.y, leader[2] = place.z;
  }
};

// See cuts.py.
struct Cut {
  double place;
  int first, middle, axis;
};

struct Move {
  int atom, rank;
};

// Lists the atoms that belong to another rank now. `found` has their count, and then the bits of the
// longest arm's square.
KERNEL(find_moves, Chosen owned, int count, const int* leaders, const Position* positions,
       const Cell* cell, const Cut* cuts, int cut_count, int rank, Move* moves, int* found) {
  float longest = 0;
  for (int item : my_items(count)) {
    const Whereabouts at(owned(item), leaders, positions, *cell);
    longest = larger(longest, float(dot(at.arm, at.arm)));
    int home = 0;
    for (int k = 0; k < cut_count; ++k)
      if (home == cuts[k].first && at.leader[cuts[k].axis] >= cuts[k].place) home = cuts[k].middle;
    if (home != rank) moves[atomic_add(found, 1)] = {owned(item), home};
  }
  if (same_bits<int>(longest) > found[1]) atomic_max(found + 1, same_bits<int>(longest));
}

// An image of the block of a rank that borrows from this one. Those of one rank come together.
struct Block {
  double low[3], high[3];
  int borrower;
};

// Lists, for each borrower, the atoms within `reach` of its block.
KERNEL(find_halos, Chosen owned, int count, const int* leaders, const Position* positions,
       const Cell* cell, const Block* blocks, int block_count, real reach, int* lists, int capacity,
       int* lengths) {
  for (int item : my_items(count)) {
    const Whereabouts at(owned(item), leaders, positions, *cell);
    const double place[3] = {at.leader[0] + at.arm.x, at.leader[1] + at.arm.y, at.leader[2] + at.arm.z};
    for (int k = 0, served = -1; k < block_count; ++k) {
      const Block& block = blocks[k];
      real squared = 0;
      UNROLL for (int axis = 0; axis < 3; ++axis) {
        const real gap = larger(block.low[axis] - place[axis], place[axis] - block.high[axis]);
        squared += gap > 0 ? gap * gap : 0;
      }
      if (squared >= reach * reach || block.borrower == served) continue;
      served = block.borrower;
      const int end = atomic_add(lengths + served, 1);
      if (end < capacity) lists[int64(served) * capacity + end] = owned(item);
    }
  }
}

// Flags the row along z in which each atom's points on the mesh start.
KERNEL(find_mesh_rows, Chosen owned, int count, const Position* positions, const Cell* cell,
       Grid grid, uint8* flags) {
  for (int item : my_items(count)) {
    Position r = positions[owned(item)];
    wrap_into_brick(r, *cell);
    int row = 0;
    UNROLL for (int axis = 0; axis < 2; ++axis) {
      const auto& inverse = cell->inverse;
      const real turns = r.x * inverse[0][axis] + r.y * inverse[1][axis] + r.z * inverse[2][axis];
      const int point = int((turns - floor(turns)) * grid.sizes[axis]);
      row = row * grid.sizes[axis] + clamp(point, 0, grid.sizes[axis] - 1);
    }
    flags[row] = 1;
  }
}
