#include "pages/tensors/reported_tensors.h"

#include "base/json/tokens.h"
#include "pages/tensors/tensor_grid.h"

enum { ROWS = 100, CELLS = 4000, COLUMNS = 50 };

typedef struct {
    const ReportedTensors *report;
    const Scope *scope;
    size_t written;
    Interner names;               // of the tensors that are held
    TextVec rows[GROUP_COUNT];    // the tensors that each heatmap has
    TextVec figures[GROUP_COUNT]; // that it can show
    bool has_both_modes[GROUP_COUNT];
} TensorChooser;

// Ends the answer, and returns a copy that lasts.
static bool finish(TensorChooser *chooser, Json *json, bool is_made, Str *answer) {
    json_close(json, '}');
    *answer = str(is_made && !json->failed ? text_copy(chooser->scope->arena, buffer_str(&json->text)) : NULL);
    arena_free(&json->arena);
    chooser->written += answer->length;
    return answer->length > 0;
}

static bool keep_layers(TensorChooser *chooser, const char *group, const char *figure, const char *mode, Str *answer) {
    Json json = {0};
    json_open(&json, NULL, '{');
    bool is_made = put_layers(&json, chooser->scope, (LayersQuestion){group, figure, NULL, mode != NULL, ROWS, CELLS});
    const PageParameter key[] = {{"part", group}, {"figure", figure}, {"mode", mode}, {0}};
    return finish(chooser, &json, is_made, answer) &&
           chooser->report->keep(chooser->report->context, "layers", key, *answer);
}

static bool keep_tensor(TensorChooser *chooser, const char *name) {
    size_t before = interner_count(&chooser->names);
    TRY(intern(chooser->scope->arena, &chooser->names, str(name), &(uint32_t){0}));
    if (interner_count(&chooser->names) == before) return true;
    for (const char *mode = NULL;; mode = "eval") {
        Json json = {0};
        Str answer;
        json_open(&json, NULL, '{');
        const PageParameter key[] = {{"name", name}, {"mode", mode}, {0}};
        TRY(finish(chooser, &json, put_tensor(&json, chooser->scope, name, mode != NULL, COLUMNS), &answer) &&
            chooser->report->keep(chooser->report->context, "tensor", key, answer));
        if (mode || !str_is(json_member(answer, "has_both_modes"), "true")) return true;
    }
}

// Adds nothing for a value that is no string.
static bool add_text(Arena *arena, Str value, TextVec *texts) {
    Buffer text = {0};
    if (!str_starts(value, "\"")) return true;
    return json_decode(arena, &text, value) && vec_push(arena, texts, text_copy(arena, buffer_str(&text))) &&
           vec_last(texts);
}

// `key` is the member to take from each item, or NULL for the item itself.
static bool list_texts(Arena *arena, Str list, const char *key, TextVec *texts) {
    Str item;
    for (JsonCursor cursor = json_enter(list); json_next_item(&cursor, &item);)
        TRY(add_text(arena, key ? json_member(item, key) : item, texts));
    return true;
}

static bool keep_accused(TensorChooser *chooser) {
    TextVec names = {0};
    Str finding;
    for (JsonCursor cursor = json_enter(chooser->report->findings); json_next_item(&cursor, &finding);) {
        Str evidence = json_member(finding, "evidence");
        TRY(add_text(chooser->scope->arena, json_member(evidence, "tensor"), &names) &&
            add_text(chooser->scope->arena, json_member(evidence, "first_tensor"), &names));
    }
    for (size_t i = 0; i < names.count; i++) TRY(keep_tensor(chooser, names.items[i]));
    return true;
}

static bool keep_first_sights(TensorChooser *chooser) {
    Arena *arena = chooser->scope->arena;
    Str answer;
    TextVec groups = {0};
    TRY(keep_layers(chooser, NULL, NULL, NULL, &answer) &&
        list_texts(arena, json_member(answer, "groups"), NULL, &groups));
    for (size_t group = 0, i = 0; group < GROUP_COUNT && i < groups.count; group++) {
        if (strcmp(group_name(group), groups.items[i]) != 0) continue;
        TRY(keep_layers(chooser, groups.items[i++], NULL, NULL, &answer) &&
            list_texts(arena, json_member(answer, "rows"), "name", &chooser->rows[group]) &&
            list_texts(arena, json_member(answer, "figures"), NULL, &chooser->figures[group]) &&
            (!chooser->rows[group].count || keep_tensor(chooser, chooser->rows[group].items[0])));
        chooser->has_both_modes[group] = str_is(json_member(answer, "has_both_modes"), "true");
    }
    return true;
}

// The first figure of each is filed under no name.
static bool keep_other_heatmaps(TensorChooser *chooser, const char *mode, size_t room) {
    for (size_t i = !mode; i < LAYER_FIGURES; i++)
        for (size_t group = 0; group < GROUP_COUNT && chooser->written < room; group++)
            if (i < chooser->figures[group].count && (!mode || chooser->has_both_modes[group]))
                TRY(keep_layers(chooser, group_name(group), i ? chooser->figures[group].items[i] : NULL, mode,
                                &(Str){0}));
    return true;
}

// Ever closer together, so that those that fit are spread over the model.
static bool keep_other_tensors(TensorChooser *chooser) {
    for (size_t stride = 64; stride; stride /= 2)
        for (const TextVec *rows = chooser->rows; rows < chooser->rows + GROUP_COUNT; rows++)
            for (size_t i = 0; i < rows->count && chooser->written < chooser->report->room; i += stride)
                TRY(keep_tensor(chooser, rows->items[i]));
    return true;
}

static bool pick(void *context, const Scope *scope) {
    TensorChooser chooser = {context, scope};
    size_t for_heatmaps = chooser.report->room / 3 * 2;
    return keep_accused(&chooser) && keep_first_sights(&chooser) && keep_other_heatmaps(&chooser, NULL, for_heatmaps) &&
           keep_other_heatmaps(&chooser, "eval", for_heatmaps) && keep_other_tensors(&chooser);
}

bool answer_reported_tensors(PageRequest *request, Error *error) {
    return visit_drawn_capture(request, pick, request->context, error);
}
