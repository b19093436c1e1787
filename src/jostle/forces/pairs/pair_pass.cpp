// The pair loop. A team keeps one cluster's atoms and their sums in registers. Each lane takes
// one neighbour from the list, meets the eight atoms, and adds that neighbour's sums to memory.

// Just enough for the cluster and its sums. With fewer, the loop spills and loses.
#define REGISTERS 128

#include "forces/pairs/pair_list.h"
#include "generated/pass_shape.h"

INLINE constexpr int at_least_one(int count) { return count ? count : 1; }

// The forces come first, then one row for the other per-atom sums.
constexpr int OUTPUTS = FORCES + (SUMS > 0), LAST_OUTPUT = at_least_one(OUTPUTS) - 1;

struct Outputs {
  SumRow* rows[at_least_one(OUTPUTS)];
};

// Where the whole-system sums go: each force's virial, then each of the pass's totals.
struct TotalColumns {
  int columns[at_least_one(FORCES + TOTALS)];
};

using InputRow = Row<fixed, at_least_one(INPUT_WIDTH)>;
using TableRow = Row<fixed, at_least_one(TABLE_WIDTH)>;
using LookupRow = Row<fixed, 4>;

struct Atom {
  Vector3<Reals> position;
  Reals charge;
  Reals inputs[at_least_one(INPUT_WIDTH)];
  Ints type;  // the first input, where the pass has a table
};

struct PairResult {
  Reals force_over_r[at_least_one(FORCES)];
  Reals to_first[at_least_one(SUMS)], to_second[at_least_one(SUMS)];
  Reals totals[at_least_one(TOTALS)], total_bin;
};

enum class Section { MASKED, FULL, LIGHT };

#include "generated/pass_function.h"

// The pairs that change with λ are steep near contact, but finite; see physics/soft_core.py.
constexpr bool SOFT_CORES = SECOND_SET && !DIVIDED;

// A pair within MIN_DISTANCE whose force there exceeds this, in kJ/mol/nm, is taken to diverge.
constexpr real MAX_CONTACT_FORCE = 5e3;

// Makes the force and the energy of such a pair infinite, so that MIN_DISTANCE hides no overlap.
INLINE void restore_singularity(PairResult& pair, Reals r2) {
  const Reals infinity = broadcast<Reals>(same_bits<float>(0x7f800000));
  UNROLL for (int k = 0; k < FORCES; ++k) {
    Reals& force_over_r = pair.force_over_r[k];
    const Mask diverges = (r2 < MIN_DISTANCE * MIN_DISTANCE) &
                          (larger(force_over_r, -force_over_r) > MAX_CONTACT_FORCE / MIN_DISTANCE);
    force_over_r = where(diverges, infinity, force_over_r);
    if (OBSERVE) pair.totals[0] = where(diverges, infinity, pair.totals[0]);
  }
}

// A team of list entries, and what has been loaded for them.
struct Neighbours {
  Ints entries;
  Row<Fixeds, 4> atoms;
  Row<Fixeds, at_least_one(INPUT_WIDTH)> inputs;
};

struct Sources {
  const SortedAtom *sorted, *shifts;
  const InputRow* inputs;
  const TableRow* table;
  const real* parameters;
  const LookupRow* rows;
  int type_count, row_width;
  real resolution;
  double* totals;  // this thread's copy
  const TotalColumns& total_columns;

  // With no cutoff, this still keeps out the blanks and the padding, which lie FAR_AWAY.
  INLINE real cutoff_squared() const {
    const real half_way = resolution * real(FAR_AWAY / 2);
    return CUTOFF_SQUARED > 0 ? CUTOFF_SQUARED : half_way * half_way;
  }
};

// Teams that share a cluster take its row's turns in rotation.
constexpr int STRIDE = TEAMS_PER_CLUSTER * LANES;

struct ClusterPass {
  const Sources& sources;
  const Outputs& outputs;
  SortedAtom origin;
  Atom atoms[CLUSTER];
  Row<Reals, 4> sums[at_least_one(OUTPUTS)][CLUSTER] = {};
  Reals virials[at_least_one(FORCES)][6] = {}, totals[at_least_one(TOTALS)] = {};
  Reals total_bin = {};  // with BINNED, the bin that each lane's `totals` belong to

  INLINE ClusterPass(const Sources& sources, const Outputs& outputs, int first_slot)
      : sources(sources), outputs(outputs), origin(sources.sorted[first_slot]) {
    UNROLL for (int i = 0; i < CLUSTER; ++i) {
      const SortedAtom row = sources.sorted[first_slot + i];
      const Vector r = offset_from(origin, row, sources.resolution);
      atoms[i].position = {broadcast<Reals>(r.x), broadcast<Reals>(r.y), broadcast<Reals>(r.z)};
      atoms[i].charge = broadcast<Reals>(same_bits<real>(row[3]));
      const InputRow inputs = INPUT_WIDTH ? sources.inputs[first_slot + i] : InputRow{};
      UNROLL for (int k = 0; k < INPUT_WIDTH; ++k)
        atoms[i].inputs[k] = broadcast<Reals>(same_bits<real>(inputs[k]));
      atoms[i].type = Ints{} + int(inputs[0]) * sources.type_count;
    }
  }

  template <Section SECTION>
  INLINE Neighbours load(Ints entries) const {
    Neighbours loaded{entries, gather(sources.sorted, entries >> SHIFT_BITS)};
    if (INPUT_WIDTH && (SECTION != Section::LIGHT || LIGHT_READS_INPUTS))
      loaded.inputs = gather(sources.inputs, entries >> SHIFT_BITS);
    return loaded;
  }

  INLINE Atom unpack(Neighbours loaded) const {
    apply_shifts(loaded.atoms, loaded.entries, sources.shifts);
    Atom atom;
    atom.position = offset_from(origin, loaded.atoms, sources.resolution);
    atom.charge = same_bits<Reals>(loaded.atoms[3]);
    UNROLL for (int k = 0; k < INPUT_WIDTH; ++k)
      atom.inputs[k] = same_bits<Reals>(loaded.inputs[k]);
    atom.type = to_int(loaded.inputs[0]);
    return atom;
  }

  template <Section SECTION>
  INLINE void meet(int i, const Atom& neighbour, Ints mask, Row<Reals, 4>* neighbour_sums) {
    const Vector3<Reals> d = atoms[i].position - neighbour.position;
    // The constant turns a multiplication into a multiply-add, and keeps r⁻³ finite at no cost.
    // That suffices for the light section, which has no Lennard-Jones.
    const Reals r2 = real(1e-24) + d.x * d.x + d.y * d.y + d.z * d.z;
    const Reals bounded_r2 =
        SECTION == Section::LIGHT ? r2 : larger(r2, broadcast<Reals>(MIN_DISTANCE * MIN_DISTANCE));
    Mask counts = r2 < sources.cutoff_squared();
    if (SECTION == Section::MASKED)
      counts &= (mask & (EXCLUSIONS ? VISITED : VISITED | INCLUDED) << i) != 0;
    Reals table[at_least_one(TABLE_WIDTH)] = {};
    if (TABLE_WIDTH && (SECTION != Section::LIGHT || LIGHT_READS_INPUTS)) {
      const auto row = gather(sources.table, atoms[i].type + neighbour.type);
      UNROLL for (int k = 0; k < TABLE_WIDTH; ++k) table[k] = same_bits<Reals>(row[k]);
    }
    PairResult pair = evaluate_pair<SECTION>(r2, bounded_r2, (mask & INCLUDED << i) != 0, atoms[i],
                                             neighbour, table, sources.parameters, sources.rows);
    if (SECTION == Section::MASKED && !SOFT_CORES) restore_singularity(pair, r2);
    UNROLL for (int k = 0; k < FORCES; ++k) {
      const Reals scale = where(counts, pair.force_over_r[k], Reals{});
      const Reals components[3] = {d.x, d.y, d.z};
      UNROLL for (int axis = 0; axis < 3; ++axis) {
        sums[k][i][axis] = multiply_add(scale, components[axis], sums[k][i][axis]);
        neighbour_sums[k][axis] = multiply_add(-scale, components[axis], neighbour_sums[k][axis]);
      }
      if (OBSERVE) add_outer(virials[k], d, d * scale);
    }
    UNROLL for (int k = 0; k < SUMS; ++k) {
      sums[LAST_OUTPUT][i][k] += where(counts, pair.to_first[k], Reals{});
      neighbour_sums[LAST_OUTPUT][k] += where(counts, pair.to_second[k], Reals{});
    }
    if constexpr (BINNED) {
      const Mask changed = counts & (pair.total_bin != total_bin);
      if (any_lane(changed)) {
        flush_bins(changed);
        total_bin = where(changed, pair.total_bin, total_bin);
      }
    }
    UNROLL for (int k = 0; k < TOTALS * OBSERVE; ++k)
      totals[k] += where(counts, pair.totals[k], Reals{});
  }

  // Moves the totals of the `active` lanes to their bins in memory. Consecutive pairs of a lane
  // mostly share a bin, so this is rare.
  INLINE void flush_bins(Mask active) {
    UNROLL for (int k = 0; k < TOTALS; ++k) {
      add_indexed_total(sources.totals + sources.total_columns.columns[FORCES + k],
                        to_index(total_bin), totals[k], active);
      totals[k] = where(active, Reals{}, totals[k]);
    }
  }

  // Works through a row from `done` to `end`. To hide the loads' latency, `next` holds the
  // neighbours of the coming turn, and `ahead` the entries of the turn after that.
  template <Section SECTION>
  INLINE void sweep(const int* row, const uint16* masks, int& done, int end, int last,
                    Neighbours& next, Ints& ahead) {
    for (; done < end; done += STRIDE) {
      const Ints entries = next.entries;
      const Atom neighbour = unpack(next);
      next = load<SECTION>(ahead);
      ahead = load_lanes(row + smaller(done + 2 * STRIDE, last));
      prefetch(row + sources.row_width + done);  // rows are too short for a CPU to see them coming
      const Ints mask = SECTION == Section::MASKED ? load_lanes(masks + done) : Ints{};
      Row<Reals, 4> neighbour_sums[at_least_one(OUTPUTS)] = {};
      UNROLL for (int i = 0; i < CLUSTER; ++i) meet<SECTION>(i, neighbour, mask, neighbour_sums);

      const Mask real_entry = (entries & SHIFT_MASK) != PADDING_SHIFT;
      UNROLL for (int k = 0; k < FORCES; ++k)
        scatter_add<3>(outputs.rows[k], entries >> SHIFT_BITS, neighbour_sums[k], real_entry);
      if (SUMS)
        scatter_add<SUMS>(outputs.rows[LAST_OUTPUT], entries >> SHIFT_BITS,
                          neighbour_sums[LAST_OUTPUT], real_entry);
    }
  }

  INLINE void run(const int* row, const uint16* masks, int done, Sections ends) {
    const int last = (teams_for(ends.light) - 1) * LANES;
    Neighbours next = load<Section::MASKED>(load_lanes(row + done));
    Ints ahead = load_lanes(row + smaller(done + STRIDE, last));
    sweep<Section::MASKED>(row, masks, done, ends.masked, last, next, ahead);
    sweep<Section::FULL>(row, masks, done, ends.full, last, next, ahead);
    sweep<Section::LIGHT>(row, masks, done, ends.light, last, next, ahead);
  }

  INLINE void finish(int first_slot) {
    const int* columns = sources.total_columns.columns;
    UNROLL for (int k = 0; k < FORCES; ++k) add_team_sums<3>(outputs.rows[k] + first_slot, sums[k]);
    if (SUMS) add_team_sums<SUMS>(outputs.rows[LAST_OUTPUT] + first_slot, sums[LAST_OUTPUT]);
    UNROLL for (int k = 0; k < 6 * FORCES * OBSERVE; ++k)
      add_total(sources.totals + columns[k / 6] + k % 6, virials[k / 6][k % 6]);
    if constexpr (BINNED) {
      flush_bins(total_bin == total_bin);  // every lane
    } else {
      UNROLL for (int k = 0; k < TOTALS * OBSERVE; ++k)
        add_total(sources.totals + columns[FORCES + k], totals[k]);
    }
  }
};

// With OBSERVE, the pass also adds up its totals and virials.
TEAM_KERNEL(pairs, const SortedAtom* sorted, const SortedAtom* shifts, const InputRow* inputs,
            const TableRow* table, const real* parameters, const LookupRow* rows, int type_count,
            const Cell* cell, const int* row_count, const int* inner, int inner_width,
            const uint16* masks, int masks_width, const Sections* inner_ends, Outputs outputs,
            int slot_capacity, double* totals, int totals_width, TotalColumns total_columns) {
  totals = my_total_copy(totals, totals_width);
  const Sources sources{sorted,     shifts,      inputs,           table,  parameters,   rows,
                        type_count, inner_width, cell->resolution, totals, total_columns};
  UNROLL for (int k = 0; k < OUTPUTS; ++k)
    outputs.rows[k] = my_sum_copy(outputs.rows[k], slot_capacity);
  for (int team : my_teams(*row_count * TEAMS_PER_CLUSTER)) {
    const int row = row_of(team / TEAMS_PER_CLUSTER, row_count);
    const int start = team % TEAMS_PER_CLUSTER * LANES;
    const Sections ends = inner_ends[row];
    if (ends.light <= start) continue;
    const int first_slot = cluster_of(row, row_count) * CLUSTER;
    ClusterPass pass(sources, outputs, first_slot);
    pass.run(inner + int64(row) * inner_width, masks + int64(row) * masks_width, start, ends);
    pass.finish(first_slot);
  }
}
