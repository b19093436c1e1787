// The layout of the pair list.
//
// Each cluster has one row of entries. An entry names a single neighbour: its slot, and in the
// low bits its periodic shift. The inner list holds, in order, the masked neighbours (which may
// have exclusions), the full ones, the light ones (which need less arithmetic), and padding.
#pragma once

#include "forces/cell.h"
#include "generated/list_shape.h"

constexpr int SHIFT_MASK = (1 << SHIFT_BITS) - 1;
constexpr int PADDING_SHIFT = SHIFT_MASK;

// A mask has two bits for each atom of the cluster, at the atom's index plus 0 and plus 8.
//   INCLUDED and VISITED: an ordinary pair      VISITED alone: an excluded pair
//   INCLUDED alone: a distant exclusion         neither: no pair at all
constexpr int INCLUDED = 0x001, VISITED = 0x100, ALL_ORDINARY = 0xffff;

// In nm. Pair passes take inverse powers of no smaller distance, so that r⁻¹⁴ is finite and atoms
// that do not interact may coincide. The search puts closer neighbours in the masked section.
constexpr real MIN_DISTANCE = sizeof(real) == 4 ? 2.5e-3 : 1e-10;

// Where each section of a row ends.
struct alignas(16) Sections {
  int masked, full, light;
};

// With SECOND_SET, the rows are those of the second set of clusters: the atoms that change with λ, or
// a rank's halo. They own all their pairs with the first set. Those rows start at the cluster whose
// number precedes their count.
INLINE int cluster_of(int row, const int* row_count) {
  return row + (SECOND_SET ? row_count[-1] : 0);
}

// A launch may take only a run of a rank's own rows, and then that number is the run's start.
INLINE int row_of(int item, const int* row_count) {
  return item + (DIVIDED && !SECOND_SET ? row_count[-1] : 0);
}

// Adds each entry's shift to its atom. Most teams of entries have none.
INLINE void apply_shifts(Row<Fixeds, 4>& atoms, Ints entries, const SortedAtom* shifts) {
  if (any_lane((entries & SHIFT_MASK) != 0)) {
    const Row<Fixeds, 4> shift = gather(shifts, entries & SHIFT_MASK);
    UNROLL for (int axis = 0; axis < 3; ++axis) atoms[axis] += shift[axis];
  }
}
