#include "compat/smdebug/tracks.h"

#include "read/sagemaker/names.h"
#include "read/sagemaker/timeline.h"

#include <inttypes.h>

static int64_t last_number(Str thread) {
    const char *colon = str_find_last(thread, ":");
    int64_t number = parse_integer(colon ? str_between(colon + 1, thread.data + thread.length) : thread);
    return number == UNKNOWN ? UNKNOWN : number & INT64_MAX; // some of TensorFlow's are negative
}

static bool place_as_read(const Visit *visit, Str process, Str thread, TrackIds *place) {
    static const char *const file_types[] = {[FILE_PYTHON_TIMELINE] = PYTHON_TIMELINE,
                                             [FILE_MODEL_TIMELINE] = "DetailedframeworkMetrics",
                                             [FILE_HOROVOD_TIMELINE] = "",
                                             [FILE_DATA_PARALLEL_TIMELINE] = "SMDataParallelMetrics",
                                             [FILE_TENSORFLOW_TRACE] = "TFProfilerMetrics"};
    FileKind kind = file_kind_of_thread(thread);
    *place = (TrackIds){process, str(file_types[kind]), node_number(process), last_number(thread)};
    Str host = kind == FILE_TENSORFLOW_TRACE ? host_name(visit->member) : node_host(process);
    if (kind == FILE_TENSORFLOW_TRACE)
        place->node = str_take(&host, '.');
    else if (place->pid != UNKNOWN && str_starts(host, "algo")) // "51-algo-1" becomes "algo-1-51"
        place->node = str(text_format(visit->arena, "%.*s-%" PRId64, STR_ARGS(host), place->pid));
    return place->node.data != NULL;
}

TrackIds *place_tracks(const Visit *visit) {
    const Capture *capture = visit->capture;
    TrackIds *places = arena_new(visit->arena, TrackIds, capture->tracks.count + 1);
    Str node = str(text_format(visit->arena, "%s-%" PRId64, host_name(visit->member).data, visit->member->rank));
    if (!places || !node.data) return NULL;
    for (size_t i = 0; i < capture->tracks.count; i++) {
        Str process = capture_text(capture, capture->tracks.items[i].process),
            thread = capture_text(capture, capture->tracks.items[i].thread);
        places[i] = (TrackIds){node, STR(PYTHON_TIMELINE), parse_integer(process), last_number(thread)};
        if (visit->is_sagemaker && !place_as_read(visit, process, thread, &places[i])) return NULL;
    }
    places[capture->tracks.count] = (TrackIds){node, STR(PYTHON_TIMELINE), UNKNOWN, UNKNOWN};
    return places;
}

static const char *track_of_role(Role role) {
    static const char *const tracks[ROLE_COUNT] = {
        [ROLE_INPUT] = "DataLoaderIter",
        [ROLE_INPUT_START] = "DataLoaderIterInitialize",
        [ROLE_INPUT_END] = "DataLoaderIterEnd",
        [ROLE_AWAITED_INPUT] = "DataIterator",
        [ROLE_WORKER_BATCH] = "DataLoaderBatch",
        [ROLE_FORWARD] = "Forward",
        [ROLE_INFERENCE] = "Forward",
        [ROLE_HELD_OUT] = "Forward",
        [ROLE_MODULE] = "Forward-SubModuleInternal",
        [ROLE_BACKWARD] = "Backward(post-forward)",
        [ROLE_UPDATE] = "Optimizer",
        [ROLE_OPTIMIZER] = "Optimizer",
    };
    return tracks[role];
}

// A step that is one compiled call is recorded as a backward pass with no forward pass, and then a mark for its update.
static bool is_compiled_step(const Visit *visit, const Label *label, Str name) {
    return label->kind == KIND_PHASE && label->role == ROLE_BACKWARD && !str_starts(name, "GradientTape") &&
           visit->member->analysis.by_role[ROLE_FORWARD].count == 0;
}

static bool is_left_out(const Label *label, Str name) {
    // Steps come from the loop, which also has those that no span marks.
    return label->role == ROLE_STEP || label->role == ROLE_EVAL_STEP || label->kind == KIND_WINDOW ||
           (label->role == ROLE_UPDATE && str_ends(name, " (update)"));
}

bool name_span(const Visit *visit, uint32_t row, Buffer *scratch, Str *track, Str *name) {
    TRY(spans_by_role(&visit->member->analysis));
    const Capture *capture = visit->capture;
    const Label *label = span_label(capture, row);
    *name = span_name(capture, row);
    *track = STR("");
    if (is_left_out(label, *name)) return true;
    if (is_on_device(label->kind)) {
        scratch->count = 0;
        TRY(buffer_format(visit->arena, scratch, "%s-dev:%" PRId64,
                          is_device_work(label->kind) ? "gpu_functions" : "device_ranges",
                          max_i64(capture->tracks.items[span_track(capture, row)].device, 0)));
        *track = buffer_str(scratch);
    } else if (is_compiled_step(visit, label, *name)) {
        *track = STR("ForwardBackward");
    } else if (label->kind == KIND_OPERATOR && !is_input(label->role) && label->role != ROLE_AWAITED_INPUT) {
        *track = STR("cpu_functions");
    } else {
        const char *known = track_of_role(label->role);
        *track = str(known ? known : label->role ? role_name(label->role) : kind_name(label->kind));
        if (label->role == ROLE_INPUT) *name = STR("DataLoaderIter::GetNext");
    }
    return true;
}
