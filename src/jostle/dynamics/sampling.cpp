// What follows a measured step: adding up its sums, and recording them.
#include "forces/cell.h"
#include "generated/dynamics.h"

// Adds up the copies of each sum, and clears them for the next measured step.
KERNEL(collect_totals, double* totals, int width, int total_copies, double* collected,
       int work_column, Clock* clock) {
  for (int column : my_items(width)) {
    double sum = 0;
    for (int copy = 0; copy < total_copies; ++copy) sum += totals[copy * width + column];
    for (int copy = 0; copy < total_copies; ++copy) totals[copy * width + column] = 0;
    collected[column] = sum;
    if (column == work_column) clock->work += sum;
  }
}

KERNEL(record_sample, const double* collected, const Cell* cell, Clock* clock, int step_offset,
       const Memory* memory, const Part* part_table, int part_count, const double* part_sums,
       const double* earlier_part_sums, Sample* samples) {
  if (!leads_launch()) return;
  Sample& sample = samples[clock->sample_count++];
  sample.step = clock->step + step_offset;
  sample.work = clock->work;
  for (int k = 0; k < 9; ++k) sample.vectors[k / 3][k % 3] = cell->vectors[k / 3][k % 3];
  for (int k = 0; k < 3; ++k) sample.strain_rate[k] = memory->rate[k];
  for (int column = 0; column < TOTALS_WIDTH; ++column) sample.totals[column] = collected[column];
  if (part_count == 1) return;
  for (int bath = 0; bath < MOST_BATHS; ++bath) sample.bath_kinetic[bath] = 0;
  for (int part = 0; part < part_count; ++part) {
    const double kinetic = (earlier_part_sums[4 * part] + part_sums[4 * part]) / 2;
    if (part_table[part].bath >= 0) sample.bath_kinetic[part_table[part].bath] += kinetic;
  }
}

// With `gauge`, the step was measured, and the host will check the pair list against its heat.
KERNEL(end_graph, Clock* clock, int steps, int gauge, const double* collected, Columns columns) {
  if (!leads_launch()) return;
  clock->step += steps;
  if (gauge) clock->most_kinetic = larger(clock->most_kinetic, collected[columns.kinetic]);
}
