#include "read/trial/worker.h"

#include "base/files.h"
#include "base/input_limits.h"
#include "base/json/tokens.h"
#include "model/tensor_builder.h"
#include "read/plain_file.h"
#include "read/trial/elements.h"
#include "read/trial/figures.h"
#include "read/trial/index.h"
#include "read/trial/names.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_WARNINGS = 8 };
// A record that claims more than this is checked against its file's size before memory is taken for it.
enum { SMALL_RECORD = 1 << 16 };

typedef struct {
    uint32_t latest_value; // plus one
    uint32_t base;         // of a reduction: the tensor that it is about
    Buffer record;         // as it was last saved
    TensorRecord *before;
} TensorState;

typedef struct {
    Builder *builder;
    Arena *arena;
    const TrialWorker *worker;
    TrialDepth depth;
    Memberships memberships;
    IntMap logged; // the values that the capture had already, by save and tensor
    VEC(TensorState) states;
    StepIndex index;
    Buffer text, record;
    size_t warnings;
    // Of the step being read.
    char path[PATH_MAX];
    int fd;
    uint32_t save;
} TrialImport;

static bool warn(TrialImport *import, const char *path, const char *problem, Str tensor) {
    if (++import->warnings > MOST_WARNINGS) return true;
    const char *name = path_name(str(path)).data;
    if (!tensor.length) return builder_warn(import->builder, "has %s, which %s", name, problem);
    return builder_warn(import->builder, "has a record of %.*s in %s that %s; skipped", STR_ARGS(tensor), name,
                        problem);
}

// Sets `problem` for a record that cannot be used.
static bool read_record(Arena *arena, int fd, const IndexEntry *entry, Buffer *record, TensorRecord *tensor,
                        const char **problem) {
    struct stat status;
    *problem = "is cut short";
    if (entry->offset > INT64_MAX - entry->length) return true;
    if (entry->length > SMALL_RECORD &&
        (fstat(fd, &status) || entry->offset + entry->length > (uint64_t)status.st_size))
        return true;
    TRY(vec_reserve(arena, record, entry->length));
    ssize_t count = read_at(fd, record->items, entry->length, (off_t)entry->offset);
    *problem = count < 0 ? "cannot be read" : parse_tensor_record((Str){record->items, (size_t)count}, tensor);
    if (!*problem && !str_equal(tensor->name, entry->name)) *problem = "is not where the index says";
    return true;
}

bool fetch_raw_tensor(Arena *arena, const Capture *capture, const TensorValue *value, Buffer *record,
                      TensorRecord *tensor, Error *error) {
    const char *path = capture_text(capture, capture->tensor_saves.items[value->save].file).data, *problem;
    IndexEntry entry = {capture_text(capture, capture->tensors.items[value->tensor].name), value->raw_offset,
                        value->raw_length};
    if (!entry.length) return fail(error, "the full tensor %s was not saved at that step", entry.name.data);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) return fail(error, "%s: %s", path, strerror(errno));
    bool done = read_record(arena, fd, &entry, record, tensor, &problem);
    close(fd);
    return done && (!problem || fail(error, "%s: the record of %s %s", path, entry.name.data, problem));
}

static bool find_tensor(TrialImport *import, Str name, uint32_t *row, bool *is_new) {
    Builder *builder = import->builder;
    size_t known = builder->capture->tensors.count;
    TRY(builder_tensor(builder, name, row) && vec_cover(import->arena, &import->states, *row));
    *is_new = *row == known;
    return !*is_new || classify_tensor(builder, &import->memberships, name, &builder->capture->tensors.items[*row]);
}

static int64_t value_key(uint32_t save, uint32_t tensor) { return (int64_t)((uint64_t)save << 32 | tensor); }

// The tensor's value at this step, which is added if need be. NULL when memory runs out.
static TensorValue *value_of(TrialImport *import, uint32_t tensor) {
    Capture *capture = import->builder->capture;
    uint32_t *latest = &import->states.items[tensor].latest_value;
    if (*latest && capture->tensor_values.items[*latest - 1].save == import->save)
        return &capture->tensor_values.items[*latest - 1];
    uint32_t logged = int_map_get(&import->logged, value_key(import->save, tensor));
    if (logged != NO_ROW) return &capture->tensor_values.items[logged];
    if (!builder_tensor_value(import->builder, (TensorValue){.tensor = tensor, .save = import->save}, NULL))
        return NULL;
    *latest = (uint32_t)capture->tensor_values.count;
    return &vec_last(&capture->tensor_values);
}

static TensorFigures *figures_of(TrialImport *import, TensorValue *value) {
    Capture *capture = import->builder->capture;
    if (value->figures == NO_ROW) {
        if (!vec_push(&capture->arena, &capture->tensor_figures, no_figures())) return NULL;
        value->figures = (uint32_t)capture->tensor_figures.count - 1;
    }
    return &capture->tensor_figures.items[value->figures];
}

static bool add_shape(TrialImport *import, TensorValue *value, Str list) {
    int64_t sizes[MOST_TENSOR_DIMENSIONS], elements = 1;
    size_t count = 0;
    Str item;
    for (JsonCursor cursor = json_enter(list); json_next_item(&cursor, &item); count++) {
        if (count == MOST_TENSOR_DIMENSIONS || (sizes[count] = parse_integer(item)) < 0 ||
            __builtin_mul_overflow(elements, sizes[count], &elements))
            return true;
    }
    TRY(builder_tensor_shape(import->builder, sizes, count, &value->shape));
    if (import->depth == TRIAL_INDEX) return true;
    TensorFigures *figures = figures_of(import, value);
    if (figures && figures->elements == UNKNOWN) figures->elements = elements;
    return figures != NULL;
}

// `raw` is NULL when only the index is read.
static bool add_to_base(TrialImport *import, uint32_t tensor, bool is_new, Str name, const TensorRecord *raw) {
    Str reduction, base_name;
    if (!split_reduction_name(name, &reduction, &base_name)) return true;
    uint32_t base = import->states.items[tensor].base;
    if (is_new || !base) TRY(find_tensor(import, base_name, &base, &is_new));
    import->states.items[tensor].base = base;
    TensorValue *value = value_of(import, base);
    TRY(value);
    if (!raw || raw->elements != 1 || raw->dtype == DTYPE_STRING) return true;
    TensorFigures *figures = figures_of(import, value);
    if (figures) take_reduction(reduction, element_at(raw, 0), figures);
    return figures != NULL;
}

// Keeps the record for the next step's comparison, and takes the one before as room for the next.
static bool keep_record(TrialImport *import, TensorState *state, const TensorRecord *raw) {
    TRY(state->before || (state->before = arena_new(import->arena, TensorRecord, 1)));
    *state->before = *raw;
    Buffer spare = state->record;
    state->record = import->record;
    import->record = spare;
    return true;
}

static bool add_figures(TrialImport *import, TensorValue *value, const TensorRecord *raw) {
    Capture *capture = import->builder->capture;
    TensorSave *save = &capture->tensor_saves.items[import->save];
    if (save->time == UNKNOWN && raw->time != UNKNOWN && capture->facts.epoch != UNKNOWN)
        save->time = add_capped(raw->time, -capture->facts.epoch);
    const Tensor *tensor = &capture->tensors.items[value->tensor];
    if (tensor->role == TENSOR_REDUCTION) return true;
    // A log has the dtype from before the tensor was widened for smdebug.
    if (!value->dtype) value->dtype = raw->dtype;
    TRY(builder_tensor_shape(import->builder, raw->sizes, raw->dimensions, &value->shape));
    TensorState *state = &import->states.items[value->tensor];
    TensorFigures *figures = figures_of(import, value);
    TRY(figures);
    // A log has measured it already.
    if (figures->nans != UNKNOWN && int_map_get(&import->logged, value_key(value->save, value->tensor)) != NO_ROW)
        return true;
    return measure_tensor(import->builder, tensor, raw, state->before, figures) && keep_record(import, state, raw);
}

static bool add_entry(TrialImport *import, const IndexEntry *entry) {
    TensorRecord raw;
    const char *problem;
    bool is_read = entry->length && import->depth == TRIAL_FIGURES, is_new;
    if (is_read && import->fd < 0) return true;
    if (is_read) TRY(read_record(import->arena, import->fd, entry, &import->record, &raw, &problem));
    if (is_read && problem) return warn(import, import->path, problem, entry->name);
    uint32_t tensor;
    TRY(find_tensor(import, entry->name, &tensor, &is_new));
    if (import->builder->capture->tensors.items[tensor].role == TENSOR_REDUCTION)
        TRY(add_to_base(import, tensor, is_new, entry->name, is_read ? &raw : NULL));
    TensorValue *value = value_of(import, tensor);
    TRY(value);
    if (!entry->length) return add_shape(import, value, entry->shape);
    value->raw_offset = entry->offset;
    value->raw_length = entry->length;
    return !is_read || add_figures(import, value, &raw);
}

static bool warn_unreadable(TrialImport *import, const char *path, const char *cause) {
    const char *problem = text_format(import->arena, "cannot be read (%s); skipped", cause);
    return problem && warn(import, path, problem, STR(""));
}

static bool find_entries(TrialImport *import, const ListedStep *step) {
    char path[PATH_MAX];
    Error cause = {0};
    import->index.entries.count = 0;
    if (step->has_index && index_path(import->worker, step->step, path, sizeof path)) {
        bool is_readable = read_plain_file(import->arena, path, LARGEST_MANIFEST_MIB, &import->text, &cause);
        TRY(is_readable ? parse_step_index(import->arena, buffer_str(&import->text), &import->index) : errno != ENOMEM);
        if (is_readable && !import->index.is_damaged) return true;
        import->index.entries.count = 0;
        TRY(is_readable ? warn(import, path, "is damaged; its event file is searched instead", STR(""))
                        : warn_unreadable(import, path, cause.message));
    }
    if (!read_plain_file(import->arena, import->path, ANY_SIZE, &import->text, &cause))
        return errno != ENOMEM && warn_unreadable(import, import->path, cause.message);
    return scan_event_file(import->arena, buffer_str(&import->text), &import->index) &&
           (!import->index.is_damaged || warn(import, import->path, "has damaged records; they are skipped", STR("")));
}

static bool add_entries(TrialImport *import) {
    const StepIndex *index = &import->index;
    bool has_records = false;
    for (size_t i = 0; i < index->entries.count; i++) has_records |= index->entries.items[i].length > 0;
    bool opens = has_records && import->depth == TRIAL_FIGURES;
    import->fd = opens ? open(import->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    bool done = !opens || import->fd >= 0 || warn_unreadable(import, import->path, strerror(errno));
    for (size_t i = 0; i < index->entries.count && done; i++) done = add_entry(import, &index->entries.items[i]);
    if (import->fd >= 0) close(import->fd);
    return done;
}

static bool add_step(TrialImport *import, const ListedStep *step) {
    if (!events_path(import->worker, step->step, import->path, sizeof import->path)) return true;
    TRY(find_entries(import, step));
    const StepIndex *index = &import->index;
    if (index->entries.count == 0) return true;
    TensorSave found = {.step = step->step,
                        .mode_step = index->mode == MODE_GLOBAL ? step->step : index->mode_step,
                        .time = UNKNOWN,
                        .mode = index->mode};
    TRY(builder_tensor_save(import->builder, found, &import->save));
    TensorSave *save = &import->builder->capture->tensor_saves.items[import->save];
    if (!step->is_complete) save->flags |= SAVE_INCOMPLETE;
    return builder_string(import->builder, str(import->path), &save->file) && add_entries(import);
}

static bool read_collections(TrialImport *import) {
    const char *path = import->worker->collections_path;
    bool is_valid;
    if (!path) return true;
    Error cause = {0};
    if (!read_plain_file(import->arena, path, LARGEST_MANIFEST_MIB, &import->text, &cause))
        return errno != ENOMEM && warn_unreadable(import, path, cause.message);
    return parse_collections(import->arena, buffer_str(&import->text), &import->memberships, &is_valid) &&
           (is_valid || warn(import, path, "is damaged, so the tensors' roles are guessed from their names", STR("")));
}

static bool import_worker(TrialImport *import) {
    const Capture *capture = import->builder->capture;
    size_t first_tensor = capture->tensors.count;
    for (uint32_t row = 0; row < capture->tensor_values.count && import->depth == TRIAL_FIGURES; row++) {
        const TensorValue *value = &capture->tensor_values.items[row];
        TRY(int_map_put(import->arena, &import->logged, value_key(value->save, value->tensor), row));
    }
    TRY(read_collections(import));
    for (size_t i = 0; i < import->worker->steps.count; i++) TRY(add_step(import, &import->worker->steps.items[i]));
    if (import->warnings > MOST_WARNINGS)
        TRY(builder_warn(import->builder, "has %zu more problems in its tensors", import->warnings - MOST_WARNINGS));
    return separate_model_name(import->builder, first_tensor);
}

bool add_trial_worker(Builder *builder, const TrialWorker *worker, TrialDepth depth) {
    Arena arena = {0};
    bool done = import_worker(&(TrialImport){.builder = builder, .arena = &arena, .worker = worker, .depth = depth});
    arena_free(&arena);
    return done;
}
