// The figures of itwinai 0.4.2's four reports, by its own formulas, for stepscope.compat.itwinai. docs/scaling.md says
// where `stepscope scale` departs from them.
#pragma once

#include "model/tables/table.h"
#include "read/itwinai/run_tree.h"

// A row for each strategy and size, in that order. The caller frees the table, even after a failure.
bool work_out_as_itwinai(const WorkerRuns *workers, Table *table);
