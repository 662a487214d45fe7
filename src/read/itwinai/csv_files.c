#include "read/itwinai/csv_files.h"

#include "base/input_limits.h"
#include "model/interner.h"
#include "read/csv.h"

enum { STRATEGY, SIZE, NUMBER, VALUE, UTILIZATION, NODE, LOCAL_RANK, INTERVAL, COLUMN_COUNT };

static const struct {
    CsvKind kind;
    bool counts_nodes;
    const char *headings[COLUMN_COUNT];
} layouts[] = {
    {CSV_EPOCHS, false, {"name", "workers", "epoch_id", "time"}},
    {CSV_EPOCHS, true, {"name", "nodes", "epoch_id", "time"}},
    {CSV_GPUS,
     false,
     {"strategy", "num_global_gpus", "sample_idx", "power", "utilization", "node_idx", "local_rank",
      "probing_interval"}},
    {CSV_PROFILE, false, {"strategy", "num_gpus", "name", "self_cuda_time_total"}},
};

#define MICROSECOND_S 1e-6

typedef struct {
    uint32_t part;
    int64_t node;
    GpuLog log;
} CsvGpu;

typedef struct {
    Arena scratch;
    CsvReader csv;
    size_t layout, columns[COLUMN_COUNT];
    Interner strategies, part_keys, gpu_keys;
    VEC(CsvGpu) gpus;
} CsvFileParser;

static CsvKind match_headings(CsvFileParser *parser) {
    for (parser->layout = 0; parser->layout < COUNT_OF(layouts); parser->layout++) {
        const char *const *headings = layouts[parser->layout].headings;
        bool has_all = true;
        for (size_t i = 0; i < COLUMN_COUNT && headings[i]; i++)
            has_all &= (parser->columns[i] = csv_find(&parser->csv, headings[i])) != SIZE_MAX;
        if (has_all) return layouts[parser->layout].kind;
    }
    return CSV_OTHER;
}

static CsvKind read_headings(CsvFileParser *parser) {
    while (parser->csv.line <= MOST_LINES_BEFORE_HEADINGS && csv_next(&parser->csv)) {
        CsvKind kind = match_headings(parser);
        if (kind != CSV_OTHER) return kind;
        parser->csv.separator = 0;
    }
    return CSV_OTHER;
}

bool find_csv_kind(Str head, CsvKind *kind) {
    CsvFileParser parser = {.csv = {.arena = &parser.scratch, .unread = head}};
    *kind = read_headings(&parser);
    arena_free(&parser.scratch);
    return !parser.csv.is_out_of_memory;
}

bool read_study_file(Arena *arena, Stream *stream, Buffer *text, Error *error) {
    bool is_too_large = stream_file_size(stream) > MIB(LARGEST_STUDY_FILE_MIB);
    TRY(is_too_large || stream_read_rest(arena, stream, MIB(LARGEST_STUDY_FILE_MIB) + 1, text));
    if (is_too_large || text->count > MIB(LARGEST_STUDY_FILE_MIB))
        return fail(error, "it is larger than " THE_LIMIT(LARGEST_STUDY_FILE_MIB, "MiB"));
    return !stream_damage(stream) || fail(error, "%s", stream_damage(stream));
}

static Str field(const CsvFileParser *parser, size_t column) {
    return csv_field(&parser->csv, parser->columns[column]);
}

static double real_field(const CsvFileParser *parser, size_t column) {
    return csv_real(&parser->csv, parser->columns[column]);
}

static int64_t whole_field(const CsvFileParser *parser, size_t column) {
    return whole_count(real_field(parser, column));
}

static bool find_part(Arena *arena, CsvFileParser *parser, CsvParts *parts, uint32_t *index) {
    size_t known = interner_count(&parser->part_keys);
    uint32_t strategy;
    TRY(intern(&parser->scratch, &parser->strategies, field(parser, STRATEGY), &strategy));
    int64_t size = whole_field(parser, SIZE), key[] = {strategy, size};
    TRY(intern(&parser->scratch, &parser->part_keys, KEY_OF(key), index));
    if (*index < known) return true;
    CsvPart part = {.kind = layouts[parser->layout].kind, .workers = UNKNOWN, .nodes = UNKNOWN};
    if (size > 0) *(layouts[parser->layout].counts_nodes ? &part.nodes : &part.workers) = size;
    return (part.strategy = text_copy(arena, field(parser, STRATEGY))) && vec_push(arena, parts, part);
}

static bool is_whole_row(const CsvFileParser *parser, size_t field_count) {
    int64_t size = whole_field(parser, SIZE);
    double value = real_field(parser, VALUE);
    // itwinai writes -1 where Slurm did not tell it the nodes.
    bool is_size = (size > 0 && size <= MOST_WORKERS) || (size == -1 && layouts[parser->layout].counts_nodes);
    TRY(parser->csv.fields.count <= field_count && is_size && is_strategy(field(parser, STRATEGY)) &&
        whole_field(parser, NUMBER) >= 0 && value >= 0 && value < 1e9);
    if (layouts[parser->layout].kind == CSV_EPOCHS) return true;
    double interval = real_field(parser, INTERVAL);
    return interval > 0 && interval * (double)whole_field(parser, NUMBER) < 1e9 && whole_field(parser, NODE) >= 0 &&
           whole_field(parser, LOCAL_RANK) >= 0 && real_field(parser, UTILIZATION) >= 0;
}

static bool take_gpu_row(CsvFileParser *parser, uint32_t part) {
    int64_t number = whole_field(parser, NUMBER), node = whole_field(parser, NODE);
    int64_t key[] = {part, node, whole_field(parser, LOCAL_RANK)};
    uint32_t id;
    TRY(intern(&parser->scratch, &parser->gpu_keys, KEY_OF(key), &id) &&
        vec_cover(&parser->scratch, &parser->gpus, id));
    CsvGpu *gpu = &parser->gpus.items[id];
    gpu->part = part;
    gpu->node = node;
    int64_t time = llround((double)number * real_field(parser, INTERVAL) / MICROSECOND_S);
    return vec_push(&parser->scratch, &gpu->log.watts, (Datum){time, number, real_field(parser, VALUE)}) &&
           vec_push(&parser->scratch, &gpu->log.percent, (Datum){time, number, real_field(parser, UTILIZATION)});
}

static bool parse_rows(Arena *arena, CsvFileParser *parser, CsvParts *parts, DamagedRows *damaged_rows) {
    size_t first = parts->count, field_count = parser->csv.fields.count;
    while (csv_next(&parser->csv)) {
        if (csv_is_blank(&parser->csv)) continue;
        if (!is_whole_row(parser, field_count)) {
            if (damaged_rows->count++ == 0) damaged_rows->first_line = parser->csv.line;
            continue;
        }
        uint32_t index;
        TRY(find_part(arena, parser, parts, &index));
        CsvPart *part = &parts->items[first + index];
        Datum epoch = {.step = whole_field(parser, NUMBER), .value = real_field(parser, VALUE)};
        TRY(part->kind == CSV_GPUS ? take_gpu_row(parser, index) : vec_push(arena, &part->epochs, epoch));
    }
    for (size_t i = 0; i < parser->gpus.count; i++) {
        CsvGpu *gpu = &parser->gpus.items[i];
        CsvPart *part = &parts->items[first + gpu->part];
        part->gpus.workers += add_gpu_log(&part->gpus, &gpu->log, NULL, MICROSECOND_S);
        part->nodes = max_i64(part->nodes, gpu->node + 1);
    }
    return !parser->csv.is_out_of_memory;
}

static bool parse_profile(Arena *arena, Str text, CsvParts *parts, Error *error) {
    CsvPart part = {.kind = CSV_PROFILE, .nodes = UNKNOWN};
    TRY(parse_profile_table(arena, text, &part.profile, error));
    size_t damaged = part.profile.first_damaged_line;
    if (!part.profile.strategy) return !damaged || fail(error, "it has no complete row, from line %zu on", damaged);
    part.strategy = part.profile.strategy;
    part.workers = part.profile.workers;
    return vec_push(arena, parts, part);
}

bool parse_study_csv(Arena *arena, Str text, CsvParts *parts, DamagedRows *damaged_rows, Error *error) {
    CsvFileParser parser = {.csv = {.arena = &parser.scratch, .unread = text}};
    CsvKind kind = read_headings(&parser);
    *damaged_rows = (DamagedRows){0};
    bool done = kind == CSV_OTHER
                    ? !parser.csv.is_out_of_memory &&
                          fail(error, "its first line is not the comma-separated headings of itwinai's epoch "
                                      "times, GPU samples or profile")
                : kind == CSV_PROFILE ? parse_profile(arena, text, parts, error)
                                      : parse_rows(arena, &parser, parts, damaged_rows);
    if (csv_damage(&parser.csv)) done = fail(error, "%s", csv_damage(&parser.csv));
    arena_free(&parser.scratch);
    return done;
}
