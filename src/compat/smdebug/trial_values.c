#include "compat/smdebug/trial_values.h"

#include "base/search.h"
#include "base/threads.h"

#include <math.h>

enum { VALUES_IN_TASK = 64 };

const TensorValue *value_in_page(const ShardSave *page, uint32_t name) {
    for (const TensorValue *value = page->values; value < page->values + page->value_count; value++)
        if (page->shard->name_ids.items[value->tensor] == name) return value;
    return NULL;
}

size_t first_page_at(const Trial *trial, int64_t step) {
    return FIRST_WHERE(at, 0, trial->pages.count, trial->pages.items[at].save->step >= step);
}

// The figures are of the finite elements, and a reduction is of all. NAN also stands for an infinity of unknown sign.
static double reduction_of(const TensorFigures *figures, Str name) {
    if (figures->nans > 0) return NAN;
    if (figures->infinities > 0) return str_is_any(name, "l1 l2 abs_max abs_mean") ? INFINITY : NAN;
    return str_is(name, "min")        ? figures->min
           : str_is(name, "max")      ? figures->max
           : str_is(name, "mean")     ? figures->mean
           : str_is(name, "std")      ? figures->deviation
           : str_is(name, "variance") ? figures->deviation * figures->deviation
           : str_is(name, "sum")      ? figures->mean * (double)figures->elements
           : str_is(name, "l1")       ? figures->l1
           : str_is(name, "l2")       ? figures->l2
           : str_is(name, "abs_max")  ? fmax(fabs(figures->min), fabs(figures->max))
                                      : figures->l1 / (double)figures->elements;
}

static bool give_number(Arena *arena, double number, bool is_single, TensorRecord *tensor) {
    float single = (float)number;
    Str bytes = is_single ? KEY_OF(single) : KEY_OF(number);
    *tensor = (TensorRecord){.dtype = is_single ? DTYPE_FLOAT32 : DTYPE_FLOAT64, .elements = 1, .bytes = bytes};
    return (tensor->bytes.data = text_copy(arena, bytes)) != NULL;
}

static bool give_logged(Arena *arena, const Capture *capture, const TensorValue *value, const char *reduction,
                        TensorRecord *tensor) {
    if (value->figures == NO_ROW) return true;
    const TensorFigures *figures = &capture->tensor_figures.items[value->figures];
    if (reduction)
        return !str_is_any(str(reduction), LOGGED_REDUCTIONS) ||
               give_number(arena, reduction_of(figures, str(reduction)), false, tensor);
    if (!str_is(capture_text(capture, value->shape), "[]") || (figures->infinities > 0 && !figures->signs)) return true;
    double number =
        figures->signs & SIGN_OF_INFINITY ? (figures->signs & SIGN_BELOW_ZERO ? -INFINITY : INFINITY) : figures->mean;
    bool is_single = value->dtype == DTYPE_FLOAT32 || value->dtype == DTYPE_FLOAT16 || value->dtype == DTYPE_BFLOAT16;
    return give_number(arena, number, is_single, tensor);
}

typedef struct {
    const Capture *capture;
    const TensorValue *value;
    size_t index; // among the results
} ValueLocation;

typedef struct {
    VEC(ValueLocation) records;
    FetchedValues *values;
} Fetch;

static bool plan_step(Arena *arena, const Trial *trial, const ValueQuery *query, int64_t step, ValueLocation *record,
                      TensorRecord *tensor) {
    const char *worker = query->worker;
    for (size_t i = first_page_at(trial, step); i < trial->pages.count; i++) {
        const ShardSave *page = &trial->pages.items[i];
        if (page->save->step != step) break;
        const TensorValue *value =
            worker && strcmp(worker, page->shard->worker) != 0 ? NULL : value_in_page(page, query->name);
        if (!value) continue;
        worker = page->shard->worker;
        if (page->shard->log_path) return give_logged(arena, &page->shard->capture, value, query->reduction, tensor);
        if (query->reduction || !value->raw_length) continue;
        *record = (ValueLocation){&page->shard->capture, value};
        break;
    }
    return true;
}

static bool read_records(void *context, size_t task) {
    Fetch *fetch = context;
    Arena *arena = &fetch->values->arenas[task];
    Error error = {0};
    for (size_t i = task * VALUES_IN_TASK; i < min_size((task + 1) * VALUES_IN_TASK, fetch->records.count); i++) {
        const ValueLocation *record = &fetch->records.items[i];
        FetchedValue *value = &fetch->values->items[record->index];
        error.message[0] = '\0';
        if (fetch_raw_tensor(arena, record->capture, record->value, &(Buffer){0}, &value->tensor, &error)) continue;
        *value = (FetchedValue){0};
        TRY(error.message[0] && (value->problem = text_copy(arena, str(error.message))));
    }
    return true;
}

bool fetch_values(Arena *arena, const Trial *trial, const ValueQuery *query, const I64Vec *steps,
                  FetchedValues *values) {
    *values = (FetchedValues){.items = arena_new(arena, FetchedValue, steps->count)};
    TRY(values->items);
    Fetch fetch = {.values = values};
    for (uint64_t bytes = 0; values->count < steps->count; values->count++) {
        ValueLocation record = {0};
        TRY(plan_step(arena, trial, query, steps->items[values->count], &record, &values->items[values->count].tensor));
        if (!record.value) continue;
        bytes += record.value->raw_length;
        if (bytes > query->most_bytes && values->count) break;
        record.index = values->count;
        TRY(vec_push(arena, &fetch.records, record));
    }
    size_t tasks = (fetch.records.count + VALUES_IN_TASK - 1) / VALUES_IN_TASK;
    TRY(values->arenas = arena_new(arena, Arena, tasks));
    values->arena_count = tasks;
    return parallel_for(tasks > 1 ? trial_reader_count() : 1, tasks, read_records, &fetch);
}

void fetched_values_free(FetchedValues *values) {
    for (size_t i = 0; i < values->arena_count; i++) arena_free(&values->arenas[i]);
    *values = (FetchedValues){0};
}
