// cuda_gpu_kern_sum, and the kernels of the summaries that add a Category. They have totals, and no timeline.
#include "read/nsys_stats/reports.h"

#include <math.h>

// Each row's percentage is rounded to a tenth.
#define ROUNDING 0.05

bool read_kernel_summary(StatsTable *table, Builder *builder, BrokenRows *broken) {
    Capture *capture = builder->capture;
    const CsvReader *csv = &table->csv;
    const StatsColumns *columns = &table->columns;
    double percent = 0, slack = 1;
    while (next_stats_row(table)) {
        Str name = stat_text(csv, columns, STAT_NAME), category = stat_text(csv, columns, STAT_CATEGORY);
        KernelTotal kernel = {.calls = stat_quantity(csv, columns, STAT_INSTANCES),
                              .total = stat_quantity(csv, columns, STAT_TOTAL),
                              .shortest = stat_quantity(csv, columns, STAT_MIN),
                              .longest = stat_quantity(csv, columns, STAT_MAX),
                              .deviation = stat_quantity(csv, columns, STAT_DEVIATION)};
        if (csv->fields.count > columns->width || !name.length || kernel.calls <= 0 || kernel.total < 0) {
            note_broken_row(broken, csv);
            continue;
        }
        percent += csv_real(csv, columns->places[STAT_PERCENT]);
        slack += ROUNDING;
        if (category.data && !str_is_nocase(category, "CUDA_KERNEL")) continue;
        TRY(builder_valid_string(builder, name, &kernel.name) &&
            vec_push(&capture->arena, &capture->kernel_totals, kernel));
    }
    capture->facts.is_system = true;
    capture->facts.clock = CLOCK_NONE;
    return broken->count || !(fabs(percent - 100) > slack) ||
           builder_warn(builder, "has rows that add up to %.0f%% of the time; shares are of the kernels that it lists",
                        percent);
}
