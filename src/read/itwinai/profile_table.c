// The rows mix host operators, kernels and annotations, and no column says which. An operator's own device time is that
// of the kernels it launched, and an annotation's spans many kernels, so only rows of one sort may be summed.
#include "read/itwinai/profile_table.h"

#include "model/interner.h"
#include "read/csv.h"

#include <inttypes.h>

enum { NAME, TIME, STRATEGY, WORKERS, RANK, COLUMN_COUNT };
static const char *const headings[] = {"name", "self_cuda_time_total", "strategy", "num_gpus", "global_rank"};

typedef enum { OTHER, STEP, OPERATOR, KERNEL, COPY, COLLECTIVE_KERNEL, COLLECTIVE_RANGE, SORT_COUNT } ProfileRowKind;

static ProfileRowKind sort_of(Str name) {
    if (str_starts(name, "ProfilerStep")) return STEP;
    if (str_starts(name, "aten::")) return OPERATOR;
    if (str_starts_any(name, "Memcpy Memset")) return COPY;
    if (str_starts(name, "nccl:")) return COLLECTIVE_RANGE;
    if (str_has_any(name, "ncclKernel ncclDevKernel rcclKernel mscclKernel")) return COLLECTIVE_KERNEL;
    bool is_kernel = str_starts(name, "void ") || str_starts_any(name, "triton_ nvjet_ Cijk_ volta_ turing_ ampere_") ||
                     str_has_any(name, "_kernel xmma_ cutlass");
    return is_kernel ? KERNEL : OTHER;
}

static void add_as_itwinai(TimeSplit *sums, Str name, double time) {
    if (str_has_any(name, "aten:: c10:: autograd:: \tat::") || str_has(name, " at::")) sums->computation += time;
    if (str_has_any(name, "nccl:all_reduce nccl:broadcast nccl:reduce nccl:all_gather nccl:gather cudaStreamWaitEvent "
                          "cudaStreamSynchronize"))
        sums->communication += time;
    if (!str_is(name, "ProfilerStep*")) sums->total += time;
}

static TimeSplit estimate_from(const double sums[SORT_COUNT]) {
    // Each of a pair misses something that the other has, so the larger is the nearer.
    double computation = fmax(sums[OPERATOR] - sums[COPY], sums[KERNEL]);
    double communication = fmax(sums[COLLECTIVE_KERNEL], sums[COLLECTIVE_RANGE]);
    // The steps' range on the device includes its idle time, and counts overlapping work once.
    double total = sums[STEP] >= computation ? sums[STEP] : computation + communication + sums[COPY];
    return (TimeSplit){computation, communication, computation > 0 ? total : 0};
}

typedef struct {
    Arena scratch;
    CsvReader csv;
    size_t columns[COLUMN_COUNT];
    Interner names;
    RealVec longest; // by name, which can have a row for the host and one for the device
} ProfileTableParser;

static Str field(const ProfileTableParser *parser, size_t column) {
    return csv_field(&parser->csv, parser->columns[column]);
}

static double real_field(const ProfileTableParser *parser, size_t column) {
    return csv_real(&parser->csv, parser->columns[column]);
}

static bool take_row(Arena *arena, ProfileTableParser *parser, ProfileTable *table) {
    Str name = field(parser, NAME), strategy = field(parser, STRATEGY);
    double time = real_field(parser, TIME);
    int64_t workers = whole_count(real_field(parser, WORKERS)), rank = whole_count(real_field(parser, RANK));
    bool is_whole = time >= 0 && time < 1e18 && is_strategy(strategy) && workers > 0 && workers <= MOST_WORKERS;
    if (is_whole && !table->strategy) {
        TRY(table->strategy = text_copy(arena, strategy));
        table->workers = workers;
        table->rank = rank;
    }
    if (!is_whole || workers != table->workers || !str_is(strategy, table->strategy)) {
        if (!table->first_damaged_line) table->first_damaged_line = parser->csv.line;
        return true;
    }
    add_as_itwinai(&table->as_itwinai, name, time);
    uint32_t id;
    TRY(intern(&parser->scratch, &parser->names, name, &id) && vec_cover(&parser->scratch, &parser->longest, id));
    parser->longest.items[id] = fmax(parser->longest.items[id], time);
    return true;
}

static bool read_headings(ProfileTableParser *parser, Error *error) {
    CsvReader *csv = &parser->csv;
    while (csv->line <= MOST_LINES_BEFORE_HEADINGS && csv_next(csv) && csv_find(csv, headings[NAME]) == SIZE_MAX)
        csv->separator = 0;
    if (!csv->line || csv->is_out_of_memory) return !csv->is_out_of_memory && fail(error, "it is empty");
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        if ((parser->columns[i] = csv_find(csv, headings[i])) == SIZE_MAX)
            return fail(error, "its first line has no column '%s'", headings[i]);
    return true;
}

static bool parse_with(Arena *arena, ProfileTableParser *parser, ProfileTable *table, Error *error) {
    TRY(read_headings(parser, error));
    while (csv_next(&parser->csv)) TRY(csv_is_blank(&parser->csv) || take_row(arena, parser, table));
    double sums[SORT_COUNT] = {0};
    for (uint32_t id = 0; id < parser->longest.count; id++)
        sums[sort_of(interned(&parser->names, id))] += parser->longest.items[id];
    table->estimate = estimate_from(sums);
    if (csv_damage(&parser->csv)) return fail(error, "%s", csv_damage(&parser->csv));
    return !parser->csv.is_out_of_memory;
}

bool parse_profile_table(Arena *arena, Str text, ProfileTable *table, Error *error) {
    *table = (ProfileTable){0};
    ProfileTableParser parser = {.csv = {.arena = &parser.scratch, .unread = text}};
    bool done = parse_with(arena, &parser, table, error);
    arena_free(&parser.scratch);
    return done;
}

bool add_profile_table(Study *study, StudyJob *job, const ProfileTable *table, const char *source, IntMap *seen) {
    if (table->first_damaged_line)
        return study_warn(study, "%s: its profile table is cut short or damaged at line %zu; skipped", source,
                          table->first_damaged_line);
    if (!table->strategy) return study_warn(study, "%s: its profile table has no rows; skipped", source);
    if (table->workers != job->workers || strcmp(table->strategy, job->strategy) != 0)
        return study_warn(study, "%s: its profile table is of another job; skipped", source);
    if (int_map_get(seen, table->rank) != NO_ROW)
        return study_warn(study, "%s: its profile table is a second one of rank %" PRId64 "; skipped", source,
                          table->rank);
    if (table->estimate.total > 0) add_split(&job->profiled, table->estimate);
    return int_map_put(&study->arena, seen, table->rank, 0);
}
