// Turns one pass's per-atom sums into inputs of the next pass, and clears them.
#include "forces/cell.h"
#include "generated/atom_function.h"

KERNEL(derive_inputs, const int* cluster_count, const int* slot_atoms, const SortedAtom* sorted,
       SumRow* sums, fixed* inputs, int observe, double* totals, int energy_column) {
  double energy = 0;
  for (int slot : my_items(*cluster_count * CLUSTER)) {
    real values[4];
    UNROLL for (int k = 0; k < 4; ++k) values[k] = from_sum(sums[slot][k]);
    sums[slot] = {};
    real* row = reinterpret_cast<real*>(inputs) + int64(slot) * INPUT_WIDTH;
    if (slot_atoms[slot] >= 0) energy += update_atom(same_bits<real>(sorted[slot][3]), values, row);
  }
  if (observe) add_total(my_total_copy(totals, TOTALS_WIDTH) + energy_column, energy);
}
