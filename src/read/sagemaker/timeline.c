#include "read/sagemaker/timeline.h"

#include "base/json/tokens.h"

typedef struct {
    FileKind kind;
    Str node;
} Timeline;

#define LOOP_THREAD "main"

static const char *const kind_names[] = {"python", "model", "horovod", "smdataparallel"};

FileKind file_kind_of_thread(Str thread) {
    Str kind = str_take(&thread, ':');
    for (size_t i = 0; i < COUNT_OF(kind_names); i++)
        if (str_is(kind, kind_names[i])) return (FileKind)(FILE_PYTHON_TIMELINE + i);
    return str_is(kind, LOOP_THREAD) ? FILE_PYTHON_TIMELINE : FILE_TENSORFLOW_TRACE;
}

bool is_horovod_timeline(Str head) { return str_has_any(head, "\"NEGOTIATE_ \"CYCLE_START\""); }

// What the training process does in turn, by the start of the track's name.
static bool is_of_loop(const ForeignEvent *event, Placement *placement) {
    static const struct {
        const char *tracks;
        Role role;
    } tracks[] = {
        {"Step:ModeKeys.EVAL Step:ModeKeys.PREDICT", ROLE_EVAL_STEP},
        {"Step:", ROLE_STEP},
        {"Forward-SubModule", ROLE_MODULE},
        {"Forward", ROLE_FORWARD},
        {"Backward-SubModule", ROLE_NONE},
        {"Backward", ROLE_BACKWARD},
        {"DataLoaderIterInitialize", ROLE_INPUT_START},
        {"DataLoaderIter", ROLE_INPUT},
    };
    size_t index = 0;
    while (index < COUNT_OF(tracks) && !str_starts_any(event->process_name, tracks[index].tracks)) index++;
    TRY(index < COUNT_OF(tracks));
    Role role = placement->role = tracks[index].role;
    if (role == ROLE_INPUT && !str_has(event->name, "GetNext") && !str_has(event->name, "next"))
        placement->role = ROLE_NONE;
    placement->kind = placement->role == ROLE_NONE ? KIND_OTHER : KIND_ANNOTATION;
    placement->thread = STR(LOOP_THREAD);
    if (role == ROLE_STEP || role == ROLE_EVAL_STEP) placement->number_arg = "step_num";
    if (role != ROLE_INPUT_START) return true;
    placement->number = str_has(event->name, "_SingleProcess")     ? 0
                        : str_has(event->name, "_MultiProcessing") ? SOME_WORKERS
                                                                   : UNKNOWN;
    placement->number_arg = "num_workers";
    return true;
}

static const char *first_arg(const ForeignEvent *event, const char *key, const char *other) {
    return json_member(event->args, key).length ? key : other;
}

static void classify_framework_event(const ForeignEvent *event, Placement *placement) {
    Str track = event->process_name;
    if (!event->thread.length) placement->thread_arg = first_arg(event, "thread_id", "tid");
    if (str_starts(track, "DataLoaderWorker")) {
        *placement = (Placement){.kind = KIND_ANNOTATION,
                                 .role = ROLE_WORKER_LIFE,
                                 .number = UNKNOWN,
                                 .is_worker = true,
                                 .process = placement->process,
                                 .thread_arg = first_arg(event, "worker_id", "pid"),
                                 .device = UNKNOWN,
                                 .stream = UNKNOWN};
    } else if (str_starts(track, "cpu_functions")) {
        placement->kind = KIND_OPERATOR;
    } else if (str_starts(track, "gpu_functions")) {
        placement->kind = KIND_KERNEL;
        str_take(&track, ':');
        placement->device = parse_integer(track);
    } else if (str_starts(event->name, "IteratorGetNext")) {
        placement->role = ROLE_AWAITED_INPUT;
    } else if (str_is(track, "NcclManager")) {
        placement->kind = KIND_ANNOTATION;
        placement->role = ROLE_COLLECTIVE;
    }
}

// A tensor is negotiated, with a tick for each rank that is ready, and then processed. The activities within, such as
// NCCL_ALLREDUCE, are parts of that one collective.
static void classify_exchange(FileKind kind, Str name, Placement *placement) {
    static const char *const collectives[] = {"allreduce", "allgather",     "broadcast",
                                              "alltoall",  "reducescatter", "adasum"};
    if (str_starts(name, "NEGOTIATE_")) placement->role = ROLE_NEGOTIATION;
    for (size_t i = 0; i < COUNT_OF(collectives); i++)
        if (str_is_nocase(name, collectives[i])) placement->role = ROLE_COLLECTIVE;
    // SageMaker's library has no published names for its events.
    if (kind == FILE_DATA_PARALLEL_TIMELINE && str_has_any(name, "allreduce Allreduce AllReduce all_reduce"))
        placement->role = ROLE_COLLECTIVE;
    if (placement->role != ROLE_NONE) placement->kind = KIND_ANNOTATION;
}

static bool classify(void *context, Arena *arena, const ForeignEvent *event, Placement *placement) {

    const Timeline *timeline = context;
    placement->process = timeline->node;
    if (timeline->kind >= FILE_HOROVOD_TIMELINE)
        classify_exchange(timeline->kind, event->name, placement);
    else if (is_of_loop(event, placement))
        return true;
    else
        classify_framework_event(event, placement);
    placement->thread = str(text_format(arena, "%s:%s%s%s", kind_names[timeline->kind - FILE_PYTHON_TIMELINE],
                                        event->process_name.data, event->thread.length ? ":" : "", event->thread.data));
    return placement->thread.data != NULL;
}

bool import_timeline(Builder *builder, const Capture *trace, FileKind kind, Str node, int64_t shift) {
    return import_trace(builder, trace, &(Dialect){classify, &(Timeline){kind, node}, shift});
}
