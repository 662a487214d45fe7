// A job's saved tensors, for smdebug's trials.
#include "base/input_limits.h"
#include "base/json/writer.h"
#include "compat/smdebug/trial_values.h"
#include "library/call.h"
#include "read/plain_file.h"
#include "read/trial/names.h"

static int64_t number_or(const char *text, int64_t otherwise) {
    int64_t number = parse_integer(str(text));
    return number == UNKNOWN ? otherwise : number;
}

// `trial_refresh` makes it, and Python calls that first.
static Trial *trial_of(const LibraryCall *call) { return call->opened->attachment; }

static void close_trial(void *trial) { trial_close(trial); }

static uint32_t asked_name(const LibraryCall *call) {
    return intern_find(&trial_of(call)->names, str(call_option(call, "name")));
}

static const ShardSave *end_of_pages(const Trial *trial) { return trial->pages.items + trial->pages.count; }

// Gives the state as one row, and as text the warnings, each followed by a NUL.
LIBRARY_CALL(trial_refresh) {
    static const Column columns[] = {{"version", UNIT_ID},
                                     {"has_ended", UNIT_FLAG},
                                     {"complete_until", UNIT_ID},
                                     {"awaited", UNIT_TEXT},
                                     {"run_folder", UNIT_TEXT}};
    if (!trial_of(call)) TRY(call->opened->attachment = arena_new(&call->opened->arguments.arena, Trial, 1));
    call->opened->close_attachment = close_trial;
    Trial *trial = trial_of(call);
    const Arguments *given = &call->opened->arguments;
    trial->path = option_value(given, "path");
    trial->wanted =
        (Interval){number_or(option_value(given, "start"), 0), number_or(option_value(given, "end"), INT64_MAX)};
    TextVec warnings = {0};
    call->error_kind = ERROR_OF_INPUT;
    TRY(trial_refresh(trial, call_arena(call), &warnings, error));
    for (size_t i = 0; i < warnings.count; i++)
        TRY(buffer_add(call_arena(call), &call->text, (Str){warnings.items[i], strlen(warnings.items[i]) + 1}));
    table_init(&call->table, columns, COUNT_OF(columns));
    return table_add(&call->table, integer((int64_t)trial->version), integer(trial->has_ended),
                     integer(trial->complete_until), word(trial->folder ? NULL : error_text(&trial->awaited)),
                     word(trial->run_folder));
}

// Gives the workers, and as text the collections in smdebug's JSON, if any can be read.
LIBRARY_CALL(trial_workers) {
    static const Column columns[] = {{"worker", UNIT_TEXT}};
    const Trial *trial = trial_of(call);
    table_init(&call->table, columns, COUNT_OF(columns));
    for (size_t i = 0; i < trial->workers.count; i++) TRY(table_add(&call->table, word(trial->workers.items[i].name)));
    const char *path = trial->collections_path;
    if (!path || !read_plain_file(call_arena(call), path, LARGEST_MANIFEST_MIB, &call->text, &(Error){0}))
        call->text.count = 0;
    return true;
}

// In order: all the steps, or those at which some worker saved the tensor `name`.
LIBRARY_CALL(trial_steps) {
    static const Column columns[] = {{"step", UNIT_ID}, {"mode", UNIT_ID}, {"mode_step", UNIT_ID}};
    const Trial *trial = trial_of(call);
    bool is_of_all = !call_option(call, "name");
    uint32_t name = asked_name(call);
    table_init(&call->table, columns, COUNT_OF(columns));
    int64_t last = UNKNOWN;
    for (const ShardSave *page = trial->pages.items; page < end_of_pages(trial); page++) {
        const TensorSave *save = page->save;
        if (save->step == last || !(is_of_all || value_in_page(page, name))) continue;
        TRY(table_add(&call->table, integer(last = save->step), integer(save->mode), integer(save->mode_step)));
    }
    return true;
}

// What was saved at all, or at `step`, or in `mode`. A stored reduction is a row beside its tensor's. Only a log tells
// `collections`.
LIBRARY_CALL(trial_names) {
    static const Column columns[] = {{"name", UNIT_TEXT}, {"reduction", UNIT_TEXT}, {"collections", UNIT_TEXT}};
    const Trial *trial = trial_of(call);
    int64_t step = number_or(call_option(call, "step"), UNKNOWN), mode = number_or(call_option(call, "mode"), UNKNOWN);
    Str *collections = arena_new(call_arena(call), Str, interner_count(&trial->names));
    TRY(collections);
    for (const ShardSave *page = trial->pages.items + first_page_at(trial, step); page < end_of_pages(trial); page++) {
        if (step != UNKNOWN && page->save->step != step) break;
        const Capture *capture = &page->shard->capture;
        for (size_t i = 0; i < page->value_count && (mode == UNKNOWN || page->save->mode == mode); i++) {
            Str *own = &collections[page->shard->name_ids.items[page->values[i].tensor]];
            if (own->length) continue;
            *own = page->shard->log_path
                       ? capture_text(capture, capture->tensors.items[page->values[i].tensor].collections)
                       : STR("");
        }
    }
    table_init(&call->table, columns, COUNT_OF(columns));
    for (uint32_t id = 0; id < interner_count(&trial->names); id++) {
        Str name = interned(&trial->names, id), reduction, base;
        bool is_reduction = split_reduction_name(name, &reduction, &base);
        if (collections[id].data)
            TRY(table_add(&call->table, text(is_reduction ? base : name), is_reduction ? text(reduction) : NO_VALUE,
                          text(collections[id])));
    }
    return true;
}

static bool add_entry(Table *table, const ShardSave *page, const TensorValue *value, Str reduction) {
    return table_add(table, word(page->shard->worker), text_or_null(reduction), integer(page->shard->log_path != NULL),
                     text_or_null(capture_text(&page->shard->capture, value->shape)));
}

// Who saved the tensor `name` at `step`, and which reductions of it.
LIBRARY_CALL(trial_entries) {
    static const Column columns[] = {
        {"worker", UNIT_TEXT}, {"reduction", UNIT_TEXT}, {"is_logged", UNIT_FLAG}, {"shape", UNIT_TEXT}};
    const Trial *trial = trial_of(call);
    int64_t step = number_or(call_option(call, "step"), UNKNOWN);
    const char *name = call_option(call, "name");
    table_init(&call->table, columns, COUNT_OF(columns));
    for (const ShardSave *page = trial->pages.items + first_page_at(trial, step);
         page < end_of_pages(trial) && page->save->step == step; page++) {
        for (const TensorValue *value = page->values; value < page->values + page->value_count; value++) {
            Str own = interned(&trial->names, page->shard->name_ids.items[value->tensor]), reduction, base;
            if (split_reduction_name(own, &reduction, &base) && str_is(base, name))
                TRY(add_entry(&call->table, page, value, reduction));
            if (!str_is(own, name)) continue;
            TRY(add_entry(&call->table, page, value, STR("")));
            if (!page->shard->log_path || str_is(capture_text(&page->shard->capture, value->shape), "[]")) continue;
            for (Str rest = STR(LOGGED_REDUCTIONS); rest.length;)
                TRY(add_entry(&call->table, page, value, str_take_word(&rest)));
        }
    }
    return true;
}

static bool are_alike(const FetchedValue *a, const FetchedValue *b) {
    const TensorRecord *x = &a->tensor, *y = &b->tensor;
    return !a->problem && !b->problem && x->dtype == y->dtype && x->dtype != DTYPE_STRING &&
           x->dimensions == y->dimensions && !memcmp(x->sizes, y->sizes, x->dimensions * sizeof *x->sizes);
}

static bool add_content(Arena *arena, Buffer *out, const TensorRecord *tensor) {
    if (tensor->dtype != DTYPE_STRING) return buffer_add(arena, out, tensor->bytes);
    Str rest = tensor->bytes, element;
    Json list = {0};
    json_open(&list, NULL, '[');
    while (take_tensor_string(&rest, &element)) json_put_text(&list, NULL, element.data ? element : STR(""));
    json_close(&list, ']');
    bool done = !list.failed && buffer_add(arena, out, buffer_str(&list.text));
    arena_free(&list.arena);
    return done;
}

static void describe_stretch(Json *json, const FetchedValue *first, size_t count, size_t size) {
    const char *dtype = dtype_name(first->tensor.dtype);
    json_open(json, NULL, '[');
    json_put_integer(json, NULL, (int64_t)count);
    json_put_integer(json, NULL, (int64_t)size);
    json_put_text(json, NULL, str(dtype ? dtype : ""));
    json_open(json, NULL, '[');
    for (size_t i = 0; i < first->tensor.dimensions; i++) json_put_integer(json, NULL, first->tensor.sizes[i]);
    json_close(json, ']');
    json_put_text(json, NULL, str(first->problem ? first->problem : ""));
    json_close(json, ']');
}

static bool give_values(LibraryCall *call, const FetchedValues *values) {
    Arena *arena = call_arena(call);
    Json stretches = {0};
    bool done = true;
    json_open(&stretches, NULL, '[');
    for (size_t first = 0, end = 0; done && first < values->count; first = end) {
        size_t start = call->text.count;
        do done = add_content(arena, &call->text, &values->items[end++].tensor);
        while (done && end < values->count && are_alike(&values->items[first], &values->items[end]));
        describe_stretch(&stretches, &values->items[first], end - first, call->text.count - start);
    }
    json_close(&stretches, ']');
    done = done && !stretches.failed &&
           buffer_format(arena, &call->text, "%s%020zu", stretches.text.items, call->text.count);
    arena_free(&stretches.arena);
    return done;
}

// Reads the tensor `name` at the first few of `steps`, which commas separate; see ValueQuery for the other options. The
// text is the values' bytes (for strings, a JSON list), then a JSON list of [count, bytes, dtype, shape, problem] for
// each stretch of values that are alike, then in 20 digits where that list starts. A value that is missing has no
// dtype.
LIBRARY_CALL(trial_values) {
    ValueQuery query = {asked_name(call), call_option(call, "worker"), call_option(call, "reduction"),
                        (uint64_t)number_or(call_option(call, "bytes"), 0)};
    I64Vec steps = {0};
    for (Str rest = str(call_option(call, "steps")); rest.length;)
        TRY(vec_push(call_arena(call), &steps, parse_integer(str_take(&rest, ','))));
    FetchedValues values;
    bool done = fetch_values(call_arena(call), trial_of(call), &query, &steps, &values) && give_values(call, &values);
    fetched_values_free(&values);
    return done;
}
