// Brings a caller's positions in and the forces out, and measures how far the atoms have strayed.
#include "forces/cell.h"
#include "generated/transfer.h"

// Beyond this, in nm, a coordinate no longer fits the fixed-point conversion.
constexpr double FARTHEST = 1e6;

enum Peak { OUTER_DRIFT, INNER_DRIFT, LONGEST_EXCLUSION, PEAKS };

INLINE bool is_sound(Position p) {
  return fabs(p.x) <= FARTHEST && fabs(p.y) <= FARTHEST && fabs(p.z) <= FARTHEST;
}

// A row vector times a matrix.
INLINE Position times(Position p, const double (&m)[3][3]) {
  return {p.x * m[0][0] + p.y * m[1][0] + p.z * m[2][0],
          p.x * m[0][1] + p.y * m[1][1] + p.z * m[2][1],
          p.x * m[0][2] + p.y * m[1][2] + p.z * m[2][2]};
}

INLINE Position less_images(Position p, const int* images, const Cell& cell) {
  UNROLL for (int k = 0; k < 3; ++k) p -= box_vector(cell, k) * double(images[k]);
  return p;
}

// Counts the box vectors that lie in `d`.
INLINE void count_images(Position d, const Cell& cell, int* images) {
  UNROLL for (int k = 2; k >= 0; --k) {
    const double along = k == 2 ? d.z : k == 1 ? d.y : d.x;
    images[k] = cell.periodic ? int(rint(along * cell.inverse[k][k])) : 0;
    d -= box_vector(cell, k) * double(images[k]);
  }
}

// Floats that are not negative compare as their bits do. All of a team must call this together.
INLINE void raise_peak(double* peaks, Peak which, float value) {
  int bits = same_bits<int>(value);
#ifdef __CUDACC__
  bits = -least_in_team(-bits);
#endif
  if (leads_team()) atomic_max(reinterpret_cast<int*>(my_total_copy(peaks, PEAK_WIDTH)) + which, bits);
}

template <class T>
INLINE Position given_position(const Order& order, int atom) {
  const char* row = reinterpret_cast<const char*>(order.source) + atom * order.row_stride;
  const auto at = [&](int k) { return *reinterpret_cast<const T*>(row + k * order.column_stride); };
  return {double(at(0)), double(at(1)), double(at(2))};
}

template <class T>
INLINE void store_force(const Order& order, int atom, Position force) {
  reinterpret_cast<Vector3<T>*>(order.destination)[atom] = force.as<T>();
}

// The host's memory is slow to read from a GPU, so each word is fetched once.
KERNEL(read_order, const Order* posted, Order* order, Cell* cell, Clock* clock, Reading* reading) {
  for (int word : my_items(sizeof(Order) / 8)) {
    const int64 bits = reinterpret_cast<const int64*>(posted)[word];
    reinterpret_cast<int64*>(order)[word] = bits;
    if (word == TIME_WORD) clock->start_time = same_bits<double>(bits);
    const int k = word - VECTORS_WORD;
    if (k >= 0 && k < 9 && cell->periodic) cell->vectors[k / 3][k % 3] = same_bits<double>(bits);
  }
  if (leads_launch()) reading->bad_position = reading->bad_force = -1;
}

// Takes the real atoms from the caller, or else follows the sites that have been placed from them.
//
// The lists know each atom by the image that is nearest to where it was at the search, so a caller
// may wrap atoms at any time. With `wraps`, that image is stored too, which keeps its precision.
KERNEL(take_positions, const Order* order, int atom_count, const uint8* is_site, int of_sites,
       int wraps, int prunes, Position* positions, const Position* searched, Position* pruned,
       const real* charges, Placement* placements, SortedAtom* sorted, const Cell* cell,
       double* peaks, Reading* reading) {
  float outer_drift = 0, inner_drift = 0;
  for (int atom : my_items(atom_count)) {
    if (is_site[atom] != of_sites) continue;
    Position position = of_sites           ? positions[atom]
                        : order->is_double ? given_position<double>(*order, atom)
                                           : given_position<float>(*order, atom);
    if (!is_sound(position)) {
      if (!of_sites) reading->bad_position = atom;
      continue;
    }
    const Position origin{order->origin[0], order->origin[1], order->origin[2]};
    if (!of_sites) position = times(position - origin, order->rotation);

    const Position expected = times(searched[atom], order->since_search);
    Placement placement{placements[atom].slot};
    count_images(position - expected, *cell, placement.images);
    const Position near = less_images(position, placement.images, *cell);
    const Position outer = near - expected, inner = near - times(pruned[atom], order->since_prune);
    outer_drift = larger(outer_drift, float(dot(outer, outer)));
    inner_drift = larger(inner_drift, float(dot(inner, inner)));

    if (prunes) pruned[atom] = near;
    if (wraps) position = near, placement = {placement.slot};
    positions[atom] = position;
    placements[atom] = placement;
    sorted[placement.slot] = sorted_atom(position, charges[atom], placement.images, *cell);
  }
  raise_peak(peaks, OUTER_DRIFT, outer_drift);
  raise_peak(peaks, INNER_DRIFT, inner_drift);
}

// Follows a search, which has chosen each atom's image afresh.
KERNEL(remember_search, int atom_count, const Position* positions, const Placement* placements,
       const real* exclusion_reach, const Cell* cell, Position* searched, Position* pruned,
       double* peaks) {
  float longest = 0;
  for (int atom : my_items(atom_count)) {
    const Placement placement = placements[atom];
    const Position near = less_images(positions[atom], placement.images, *cell);
    const float reach = exclusion_reach[placement.slot];
    searched[atom] = pruned[atom] = is_sound(near) ? near : Position{};
    if (reach * reach > longest) longest = reach * reach;
  }
  raise_peak(peaks, LONGEST_EXCLUSION, longest);
}

INLINE void hand_over_peaks(double* peaks, int total_copies, Reading* reading) {
  for (int which : my_items(PEAKS)) {
    int most = 0;
    const auto own = [&](int copy) { return reinterpret_cast<int*>(peaks + copy * PEAK_WIDTH); };
    for (int copy = 0; copy < total_copies; ++copy) most = larger(most, own(copy)[which]);
    for (int copy = 0; copy < total_copies; ++copy) own(copy)[which] = 0;
    reading->peaks[which] = square_root(same_bits<float>(most));
  }
}

// Lets the host judge the lists while the forces are still being computed.
KERNEL(report_peaks, double* peaks, int total_copies, Reading* reading) {
  hand_over_peaks(peaks, total_copies, reading);
}

// Also tells the host all else that it needs, and clears the sums for the next call.
KERNEL(give_forces, const Order* order, int atom_count, const Placement* placements, SumRow* forces,
       int observe, int has_reported, double* totals, int total_copies, double* peaks,
       const Alarms* alarms, Reading* reading) {
  for (int atom : my_items(atom_count)) {
    const int slot = placements[atom].slot;
    const SumRow sum = forces[slot];
    forces[slot] = {};
    const Position stored{from_sum(sum[0]), from_sum(sum[1]), from_sum(sum[2])};
    const auto along = [&](int k) {
      return dot(stored, {order->rotation[k][0], order->rotation[k][1], order->rotation[k][2]});
    };
    const Position force{along(0), along(1), along(2)};
    if (!(dot(force, force) < 1e76)) reading->bad_force = atom;  // as far as a float goes
    if (order->is_double)
      store_force<double>(*order, atom, force);
    else
      store_force<float>(*order, atom, force);
  }
  if (has_reported) return;
  hand_over_peaks(peaks, total_copies, reading);
  for (int column : my_items(TOTALS_WIDTH * observe)) {
    double sum = 0;
    for (int copy = 0; copy < total_copies; ++copy) sum += totals[copy * TOTALS_WIDTH + column];
    for (int copy = 0; copy < total_copies; ++copy) totals[copy * TOTALS_WIDTH + column] = 0;
    reading->totals[column] = sum;
  }
  if (!leads_launch()) return;
  int raised = 0;
  for (int word = sizeof alarms->failure / 4; word < int(sizeof(Alarms) / 4); ++word)
    raised |= reinterpret_cast<const int*>(alarms)[word];
  reading->is_alarmed = raised != 0;
}
