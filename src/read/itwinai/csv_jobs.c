// Joins itwinai's CSV files into jobs. The files of epoch times count nodes and the others GPUs, so the first are
// matched to the others where they can be.
#include "base/files.h"
#include "base/io/stream.h"
#include "model/interner.h"
#include "read/itwinai/csv_files.h"

typedef struct {
    Arena arena;
    Study *study;
    Interner paths;
    VEC(CsvParts) folders; // in the order of `paths`
    int64_t gpus_per_node; // 0 while no file has shown it, and UNKNOWN if they disagree
    bool has_warned_of_nodes;
} CsvJobBuilder;

static Str folder_of(const char *path) {
    Str folder = path_folder(str(path));
    return str_is_any(path_name(folder), CSV_SUBFOLDERS) ? path_folder(folder) : folder;
}

static bool parse_file(CsvJobBuilder *builder, const char *path, CsvParts *parts, DamagedRows *damaged_rows,
                       Error *error) {
    Arena scratch = {0};
    Stream *stream;
    Buffer text = {0};
    size_t known = parts->count;
    bool done = stream_open(&scratch, path, &stream, error);
    if (done) {
        done = read_study_file(&scratch, stream, &text, error) &&
               parse_study_csv(&builder->arena, buffer_str(&text), parts, damaged_rows, error) &&
               (parts->count > known || damaged_rows->count || fail(error, "it has only its headings"));
        stream_close(stream);
    }
    arena_free(&scratch);
    return done;
}

static bool read_csv(CsvJobBuilder *builder, const char *path) {
    uint32_t id;
    TRY(intern(&builder->arena, &builder->paths, folder_of(path), &id) &&
        vec_cover(&builder->arena, &builder->folders, id));
    CsvParts *parts = &builder->folders.items[id];
    size_t first = parts->count;
    DamagedRows damaged;
    Error cause = {0};
    if (!parse_file(builder, path, parts, &damaged, &cause))
        return cause.message[0] && study_warn(builder->study, "%s: %s; skipped", path, cause.message);
    for (CsvPart *part = parts->items + first; part < parts->items + parts->count; part++) {
        part->path = path;
        if (part->kind != CSV_GPUS || part->gpus.workers != part->workers) continue;
        int64_t each = part->workers % part->nodes ? UNKNOWN : part->workers / part->nodes;
        builder->gpus_per_node = !builder->gpus_per_node || builder->gpus_per_node == each ? each : UNKNOWN;
    }
    return !damaged.count ||
           study_warn(
               builder->study,
               "%s: %zu of its rows cannot be read, as a value is missing or not a number, first at line %zu; skipped",
               path, damaged.count, damaged.first_line);
}

// With no GPU samples, the sizes of the profiles tell, if they are those of the epoch files times one number.
static int64_t ratio_to_profiles(const CsvParts *parts, const char *strategy) {
    Interval nodes = {INT64_MAX, 0}, gpus = {INT64_MAX, 0};
    for (const CsvPart *part = parts->items; part < parts->items + parts->count; part++) {
        int64_t size = part->kind == CSV_EPOCHS ? part->nodes : part->workers;
        Interval *range = part->kind == CSV_EPOCHS ? &nodes : &gpus;
        if (size > 0 && !strcmp(part->strategy, strategy))
            *range = (Interval){min_i64(range->start, size), max_i64(range->end, size)};
    }
    int64_t ratio = nodes.end && gpus.end ? gpus.end / nodes.end : 0;
    return ratio && gpus.end == ratio * nodes.end && gpus.start == ratio * nodes.start ? ratio : UNKNOWN;
}

static int64_t workers_of(const CsvJobBuilder *builder, const CsvParts *parts, const CsvPart *epochs) {
    int64_t workers = 0;
    for (const CsvPart *part = parts->items; part < parts->items + parts->count; part++) {
        bool fits = epochs->nodes == UNKNOWN || (part->kind == CSV_GPUS && part->nodes == epochs->nodes);
        if (part->kind != CSV_EPOCHS && fits && !strcmp(part->strategy, epochs->strategy))
            workers = !workers || workers == part->workers ? part->workers : UNKNOWN;
    }
    if (workers || epochs->nodes == UNKNOWN) return workers ? workers : UNKNOWN;
    int64_t each = builder->gpus_per_node > 0 ? builder->gpus_per_node : ratio_to_profiles(parts, epochs->strategy);
    return each > 0 && each * epochs->nodes <= MOST_WORKERS ? each * epochs->nodes : UNKNOWN;
}

static bool count_workers(CsvJobBuilder *builder, const CsvParts *parts, CsvPart *epochs) {
    epochs->workers = workers_of(builder, parts, epochs);
    if (epochs->workers != UNKNOWN) return true;
    if (epochs->nodes == UNKNOWN)
        return study_warn(builder->study, "%s: it does not say how many nodes there were; skipped", epochs->path);
    epochs->workers = epochs->nodes;
    if (builder->has_warned_of_nodes) return true;
    builder->has_warned_of_nodes = true;
    return study_warn(builder->study,
                      "%s: it counts nodes, and no file says how many GPUs each has, so each node counts as one worker",
                      epochs->path);
}

static bool has_room_for(const StudyJob *job, const CsvPart *part) {
    TRY(job->workers == part->workers && !strcmp(job->strategy, part->strategy));
    return part->kind == CSV_EPOCHS ? !job->epochs.count : part->kind == CSV_PROFILE || !job->gpus.workers;
}

static bool fill_job(Study *study, StudyJob *job, const CsvPart *part, IntMap *profiled_ranks) {
    if (part->kind == CSV_PROFILE) return add_profile_table(study, job, &part->profile, part->path, profiled_ranks);
    if (part->kind == CSV_GPUS) {
        job->gpus = part->gpus;
        job->flags |= JOB_HAS_NO_SAMPLE_TIMES;
    }
    int64_t lowest = INT64_MAX;
    for (size_t i = 0; i < part->epochs.count; i++) lowest = min_i64(lowest, part->epochs.items[i].step);
    for (size_t i = 0; i < part->epochs.count; i++) {
        Datum epoch = part->epochs.items[i];
        TRY(vec_push(&study->arena, &job->epochs, (Epoch){epoch.value, NAN, epoch.step == lowest}));
    }
    return true;
}

static bool add_folder(CsvJobBuilder *builder, CsvParts *parts, Str name) {
    Study *study = builder->study;
    size_t first = study->jobs.count;
    VEC(IntMap) profiled_ranks = {0}; // for each job that is added here
    for (CsvPart *part = parts->items; part < parts->items + parts->count; part++) {
        if (part->workers == UNKNOWN) TRY(count_workers(builder, parts, part));
        if (part->workers == UNKNOWN) continue;
        size_t at = 0;
        while (at < profiled_ranks.count && !has_room_for(&study->jobs.items[first + at], part)) at++;
        if (at == profiled_ranks.count) {
            StudyJob job = STUDY_JOB(.name = text_copy(&study->arena, name), .workers = part->workers,
                                     .strategy = text_copy(&study->arena, str(part->strategy)));
            TRY(job.name && job.strategy && vec_push(&study->arena, &study->jobs, job) &&
                vec_push(&builder->arena, &profiled_ranks, (IntMap){0}));
        }
        TRY(fill_job(study, &study->jobs.items[first + at], part, &profiled_ranks.items[at]));
    }
    return true;
}

static bool join_files(CsvJobBuilder *builder, const TextVec *paths, const TextVec *names) {
    bool *is_found = arena_new(&builder->arena, bool, names->count);
    TRY(is_found);
    for (size_t i = 0; i < paths->count; i++) {
        bool is_wanted = names->count == 0;
        for (size_t j = 0; j < names->count; j++)
            if (str_is(path_name(folder_of(paths->items[i])), names->items[j])) is_wanted = is_found[j] = true;
        TRY(!is_wanted || read_csv(builder, paths->items[i]));
    }
    for (size_t i = 0; i < names->count; i++)
        TRY(is_found[i] || study_warn(builder->study, "there is no folder of CSV files called '%s'", names->items[i]));
    for (uint32_t id = 0; id < builder->folders.count; id++)
        TRY(add_folder(builder, &builder->folders.items[id], path_name(interned(&builder->paths, id))));
    return true;
}

bool add_csv_jobs(Study *study, const TextVec *paths, const TextVec *names) {
    CsvJobBuilder builder = {.study = study};
    bool done = join_files(&builder, paths, names);
    arena_free(&builder.arena);
    return done;
}
