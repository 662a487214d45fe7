// Python profiles as smdebug's segments, and the functions of any choice of them.
#include "compat/smdebug/visit.h"
#include "read/sagemaker/names.h"

#include <inttypes.h>

static bool is_before_forward_end(const Capture *capture, const Profile *profile) {
    return str_is_any(capture_text(capture, profile->phase), "input forward inference");
}

// A recorded step has a profile for each of its phases, and they lie together.
static bool step_has_forward(const Capture *capture, const Profile *own) {
    const Profile *profile = own;
    while (profile > capture->profiles.items && profile[-1].step == own->step) profile--;
    for (; profile <= &vec_last(&capture->profiles) && profile->step == own->step; profile++)
        if (str_is(capture_text(capture, profile->phase), PHASE_FORWARD)) return true;
    return false;
}

static void find_ends(const Capture *capture, const Profile *profile, SegmentEnd ends[2]) {
    bool is_start_up = str_is(capture_text(capture, profile->phase), PHASE_INITIALIZATION);
    if (profile->step == UNKNOWN) {
        ends[0] = (SegmentEnd){STR("prestepzero"), is_start_up ? STR("start") : STR("end"), UNKNOWN};
        ends[1] = is_start_up ? (SegmentEnd){STR("train"), STR("stepstart"), 0}
                              : (SegmentEnd){STR("posthookclose"), STR("end"), UNKNOWN};
        return;
    }
    ends[0] = (SegmentEnd){STR("train"), STR("stepstart"), profile->step};
    ends[1] = (SegmentEnd){STR("train"), STR("stepend"), profile->step};
    if (step_has_forward(capture, profile)) ends[is_before_forward_end(capture, profile)].phase = STR("forwardpassend");
}

static Str framework_of(const Visit *visit, Str path) {
    if (visit->is_sagemaker)
        return str_has(path, "/pytorch/")      ? STR("pytorch")
               : str_has(path, "/tensorflow/") ? STR("tensorflow")
                                               : STR("");
    return (Str){0};
}

static bool add_segments(Visit *visit) {
    const Capture *capture = visit->capture;
    const Member *member = visit->member;
    Str own_node = str(text_format(visit->arena, "%" PRId64 "-%s", member->rank, host_name(member).data));
    TRY(own_node.data);
    for (size_t i = 0; i < capture->profiles.count; i++) {
        const Profile *profile = &capture->profiles.items[i];
        Str path = capture_text(capture, profile->path);
        TreeFile file = {.node = own_node};
        if (!path.length) continue;
        if (visit->is_sagemaker) TRY(describe_file(visit->arena, path.data, &file));
        if (!file.ends[0].mode.length) find_ends(capture, profile, file.ends);
        TRY(table_add(&visit->call->table, text(capture_text(capture, profile->profiler)),
                      text_or_null(framework_of(visit, path)), text(file.node), text(file.ends[0].mode),
                      integer(file.ends[0].step), text(file.ends[0].phase),
                      integer(date_of(visit, profile->time.start)), text(file.ends[1].mode), integer(file.ends[1].step),
                      text(file.ends[1].phase), integer(date_of(visit, profile->time.end)), text(path)));
    }
    return true;
}

LIBRARY_CALL(smdebug_segments) {
    static const Column columns[] = {
        {"profiler", UNIT_TEXT}, {"framework", UNIT_TEXT},   {"node_id", UNIT_TEXT},  {"start_mode", UNIT_TEXT},
        {"start_step", UNIT_ID}, {"start_phase", UNIT_TEXT}, {"start_ns", UNIT_TIME}, {"end_mode", UNIT_TEXT},
        {"end_step", UNIT_ID},   {"end_phase", UNIT_TEXT},   {"end_ns", UNIT_TIME},   {"path", UNIT_TEXT},
    };
    table_init(&call->table, columns, COUNT_OF(columns));
    return visit_captures(call, VISIT_RANKS, add_segments, NULL, error);
}

static bool add_calls(Visit *visit) {
    const Capture *capture = visit->capture;
    const Interner *paths = visit->context;
    bool *chosen = arena_new(visit->arena, bool, capture->profiles.count);
    TRY(chosen);
    for (size_t i = 0; i < capture->profiles.count; i++)
        chosen[i] = intern_find(paths, capture_text(capture, capture->profiles.items[i].path)) != NO_ROW;
    Scope scope = {.capture = capture};
    for (size_t i = 0; i < capture->profile_calls.count; i++) {
        const ProfileCall *call = &capture->profile_calls.items[i];
        const Frame *frame = &capture->frames.items[call->frame],
                    *caller = call->caller == NO_ROW ? NULL : &capture->frames.items[call->caller];
        if (chosen[call->profile])
            TRY(table_add(&visit->call->table, FRAME_VALUES(&scope, frame), FRAME_VALUES(&scope, caller),
                          integer(call->calls), integer(call->primitive_calls), integer(call->self),
                          integer(call->total)));
    }
    return true;
}

// Sums the profiles whose paths are the operands. A row with no caller has a function's totals.
LIBRARY_CALL(smdebug_functions) {
    static const Column columns[] = {
        {"function", UNIT_TEXT, FOLD_KEY},    {"file", UNIT_TEXT, FOLD_KEY},
        {"line", UNIT_ID, FOLD_KEY},          {"caller", UNIT_TEXT, FOLD_KEY},
        {"caller_file", UNIT_TEXT, FOLD_KEY}, {"caller_line", UNIT_ID, FOLD_KEY},
        {"calls", UNIT_COUNT, FOLD_SUM},      {"primitive_calls", UNIT_COUNT, FOLD_SUM},
        {"self_ns", UNIT_DURATION, FOLD_SUM}, {"total_ns", UNIT_DURATION, FOLD_SUM},
    };
    const TextVec *operands = &call->arguments.operands;
    Interner paths = {0};
    for (size_t i = 0; i < operands->count; i++)
        TRY(intern(call_arena(call), &paths, str(operands->items[i]), &(uint32_t){0}));
    table_init(&call->table, columns, COUNT_OF(columns));
    return visit_captures(call, VISIT_RANKS, add_calls, &paths, error) && table_fold(&call->table);
}
