#include "scale/sections.h"

#include "base/clock.h"

// A cause that never loses or gains this much gets no column.
#define LEAST_LOSS 0.005

typedef struct {
    const char *from; // seconds, if the unit is a duration
    Column column;
} SectionColumn;

typedef struct {
    const char *title, *note;
    size_t table;
    size_t labels;             // how many of the columns say what a row is about
    SectionColumn columns[12]; // up to the first with no source
} SectionLayout;

// clang-format off
#define POINT {"strategy", {"strategy", UNIT_TEXT}}, {"workers", {"workers", UNIT_COUNT}}

static const SectionLayout layouts[] = {
    {"Time", "steady is without warm-up", POINTS, 2, {POINT,
        {"epoch_time_s", {"epoch", UNIT_DURATION, .help = "the mean of all epochs"}},
        {"epoch_time_stddev_s", {"stddev", UNIT_DURATION, .help = "between epochs"}},
        {"steady_epoch_time_s", {"steady", UNIT_DURATION, .help = "the mean without first and profiled epochs"}},
        {"step_time_s", {"step", UNIT_DURATION, .help = "without warm-up"}},
        {"speedup", {"speedup", UNIT_REAL, .help = "relative to the strategy's job with the fewest workers"}},
        {"efficiency", {"efficiency", UNIT_SHARE, .help = "the speed-up divided by the ideal, linear one"}},
        {"steady_efficiency", {"steady_efficiency", UNIT_SHARE, .help = "the same without warm-up"}},
        {"samples_per_s", {"samples_per_s", UNIT_REAL, .help = "of all workers, without warm-up"}}}},
    {"GPUs", "energy is for an epoch, on all workers", POINTS, 2, {POINT,
        {"energy_wh", {"energy_wh", UNIT_REAL}},
        {"energy_coverage", {"coverage", UNIT_SHARE, .help = "the share of the workers that were sampled"}},
        {"gpu_power_w", {"power_w", UNIT_REAL, .help = "of all workers"}},
        {"gpu_utilization", {"utilization", UNIT_SHARE}}}},
    {"Computation", "compute's share of all the time, and of compute plus communication", POINTS, 2, {POINT,
        {"computation_fraction", {"vs_other", UNIT_SHARE}},
        {"computation_vs_communication", {"vs_communication", UNIT_SHARE}},
        {"computation_basis", {"basis", UNIT_TEXT, .help = "a timeline, or an estimate from itwinai's profile tables"}}}},
    {"Forecast", "from a fitted curve; low and high give the likely range", FORECASTS, 2, {POINT,
        {"epoch_time_s", {"epoch", UNIT_DURATION}},
        {"epoch_time_low_s", {"low", UNIT_DURATION}},
        {"epoch_time_high_s", {"high", UNIT_DURATION}},
        {"speedup", {"speedup", UNIT_REAL}},
        {"speedup_low", {"speedup_low", UNIT_REAL}},
        {"speedup_high", {"speedup_high", UNIT_REAL}},
        {"efficiency", {"efficiency", UNIT_SHARE}}}},
    {"Recommended size", "of those measured", RECOMMENDATIONS, 4, {{"goal", {"goal", UNIT_TEXT}}, POINT,
        {"per", {"per", UNIT_TEXT, .help = "time, cost and energy are for one of these, as run by the fewest workers"}},
        {"time_s", {"time", UNIT_DURATION}},
        {"cost", {"cost", UNIT_ANY}},
        {"energy_wh", {"energy_wh", UNIT_ANY}},
        {"efficiency", {"efficiency", UNIT_SHARE}},
        {"best", {"best", UNIT_FLAG, .help = "of all the strategies"}}}},
    {"Pooled jobs", "repeats and trials", JOBS, 3, {POINT, {"job", {"job", UNIT_TEXT}},
        {"status", {"status", UNIT_TEXT}},
        {"worker_batch", {"batch", UNIT_ANY, .help = "of one worker"}},
        {"epochs", {"epochs", UNIT_COUNT}},
        {"epoch_time_s", {"epoch", UNIT_DURATION}},
        {"steady_epoch_time_s", {"steady", UNIT_DURATION}},
        {"step_time_s", {"step", UNIT_DURATION}}}},
};
// clang-format on

enum { LOSSES_COME_AT = 1 };

static Value shown_value(const Table *from, size_t row, const SectionColumn *shown) {
    Value value = table_get(from, row, table_column(from, shown->from));
    if (value.type != VALUE_REAL) return value;
    if (shown->column.unit == UNIT_DURATION) return real(value.real * (double)SECOND);
    if (shown->column.unit != UNIT_ANY || value.real <= 0) return value;
    // Three digits, however small.
    double scale = pow(10, fmax(2 - floor(log10(value.real)), 0));
    return real(round(value.real * scale) / scale);
}

static bool is_pooled(const Scalability *result, size_t row) {
    const StudyJob *jobs = result->study->jobs.items;
    for (size_t other = row ? row - 1 : 1; other <= row + 1 && other < result->study->jobs.count; other += 2)
        if (jobs[other].workers == jobs[row].workers && !strcmp(jobs[other].strategy, jobs[row].strategy)) return true;
    return false;
}

static bool has_value(const Table *table, const char *column) {
    for (size_t row = 0; row < table->row_count; row++)
        if (table_get(table, row, table_column(table, column)).type != VALUE_NULL) return true;
    return false;
}

static Table *open_section(Sections *sections, const char *title, const char *note, const Column *columns,
                           size_t count) {
    Section *section = &sections->items[sections->count++];
    *section = (Section){title, note};
    table_init(&section->table, columns, count);
    return &section->table;
}

static void drop_if_empty(Sections *sections) {
    Table *last = &sections->items[sections->count - 1].table;
    if (last->row_count) return;
    table_free(last);
    sections->count--;
}

static bool add_section(const Scalability *result, const SectionLayout *layout, Sections *sections) {
    const Table *from = &result->tables[layout->table];
    const SectionColumn *kept[COUNT_OF(layout->columns)];
    Column *columns = arena_new(&sections->arena, Column, COUNT_OF(kept));
    size_t count = 0;
    TRY(columns);
    for (const SectionColumn *shown = layout->columns; shown->from; shown++) {
        if (!has_value(from, shown->from)) continue;
        kept[count] = shown;
        columns[count++] = shown->column;
    }
    if (count <= layout->labels) return true;
    Table *table = open_section(sections, layout->title, layout->note, columns, count);
    for (size_t row = 0; row < from->row_count; row++) {
        Value values[COUNT_OF(kept)];
        for (size_t i = 0; i < count; i++) values[i] = shown_value(from, row, kept[i]);
        if (layout->table != JOBS || is_pooled(result, row)) TRY(table_add_row(table, values, count));
    }
    drop_if_empty(sections);
    return true;
}

static bool has_losses(const Strategy *strategy, const ScalingPoint *point) {
    return point != strategy->baseline && !isnan(efficiency_lost(strategy, point, CAUSE_COMPUTE));
}

static bool is_notable(const Scalability *result, Cause cause) {
    const Table *losses = &result->tables[LOSSES];
    for (size_t row = 0; row < losses->row_count; row++)
        if (cause_named(table_text(losses, row, table_column(losses, "cause"))) == cause &&
            fabs(table_real(losses, row, table_column(losses, "efficiency_lost"))) >= LEAST_LOSS)
            return true;
    return false;
}

// With a column for each cause.
static bool add_losses(const Scalability *result, Sections *sections) {
    enum { FIRST = 3 };
    Column *columns = arena_new(&sections->arena, Column, FIRST + CAUSE_COUNT);
    Cause causes[CAUSE_COUNT];
    size_t count = 0;
    TRY(columns);
    memcpy(columns, (Column[]){{"strategy", UNIT_TEXT}, {"workers", UNIT_COUNT}, {"lost", UNIT_SHARE}},
           FIRST * sizeof *columns);
    for (Cause cause = 0; cause < CAUSE_COUNT; cause++) {
        if (!is_notable(result, cause)) continue;
        columns[FIRST + count] = (Column){cause_name(cause), UNIT_SHARE};
        causes[count++] = cause;
    }
    Table *table = open_section(sections, "Lost efficiency", "by cause; below 0 is a gain", columns, FIRST + count);
    for (size_t i = 0; i < result->strategies.count; i++) {
        const Strategy *strategy = &result->strategies.items[i];
        for (const ScalingPoint *point = strategy->points; point < points_end(strategy); point++) {
            Value values[FIRST + CAUSE_COUNT] = {word(strategy->name), integer(point->workers),
                                                 real(1 - point->efficiency)};
            for (size_t j = 0; j < count; j++) values[FIRST + j] = real(efficiency_lost(strategy, point, causes[j]));
            if (has_losses(strategy, point)) TRY(table_add_row(table, values, FIRST + count));
        }
    }
    drop_if_empty(sections);
    return true;
}

bool make_sections(const Scalability *result, Sections *sections) {
    _Static_assert(COUNT_OF(layouts) < MOST_SECTIONS, "the losses need a place too");
    *sections = (Sections){0};
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        TRY((i != LOSSES_COME_AT || add_losses(result, sections)) && add_section(result, &layouts[i], sections));
    return true;
}

void sections_free(Sections *sections) {
    for (size_t i = 0; i < sections->count; i++) table_free(&sections->items[i].table);
    arena_free(&sections->arena);
}
