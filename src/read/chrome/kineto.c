#include "read/chrome/kineto.h"

#include "base/json/tokens.h"
#include "read/device_calls.h"
#include "read/python_frames.h"

static Kind kind_of_category(Str category) {
    static const struct {
        const char *name;
        Kind kind;
    } known[] = {
        {"cpu_op", KIND_OPERATOR},
        {"operator", KIND_OPERATOR},
        {"user_annotation", KIND_ANNOTATION},
        {"python_function", KIND_PYTHON},
        {"kernel", KIND_KERNEL},
        {"gpu_memcpy", KIND_COPY},
        {"memcpy", KIND_COPY},
        {"gpu_memset", KIND_MEMSET},
        {"memset", KIND_MEMSET},
        {"gpu_user_annotation", KIND_DEVICE_ANNOTATION},
        {"cuda_sync", KIND_DEVICE_WAIT},
        {"xpu_sync", KIND_DEVICE_WAIT},
        {"overhead", KIND_OVERHEAD},
        {"trace", KIND_WINDOW},
        {"runtime", KIND_RUNTIME},
        {"cuda_profiler_range", KIND_COUNTER_RANGE},
    };
    while (category.length) {
        Str one = str_trim(str_take(&category, ','));
        for (size_t i = 0; i < COUNT_OF(known); i++)
            if (str_is_nocase(one, known[i].name)) return known[i].kind;
        if (str_ends_nocase(one, "_runtime") || str_ends_nocase(one, "_driver")) return KIND_RUNTIME;
    }
    return KIND_OTHER;
}

static bool is_autograd_node(Str name) {
    if (str_starts(name, "autograd::engine::evaluate_function") || str_ends(name, "::AccumulateGrad")) return true;
    while (name.length && is_digit(name.data[name.length - 1])) name.length--;
    return str_ends(name, "Backward");
}

// Old traces file annotations under operators, so these go by name and may correct the kind.
static void classify_framework_event(Str name, Label *label) {
    static const struct {
        const char *prefixes;
        Role role;
    } annotations[] = {
        {"ProfilerStep#", ROLE_STEP},
        {"enumerate(DataLoader)# enumerate(DataPipe)#", ROLE_INPUT},
        {"Optimizer.step#", ROLE_UPDATE},
        {"Optimizer.zero_grad#", ROLE_OPTIMIZER},
        {"DistributedDataParallel.forward DataParallel.forward FullyShardedDataParallel.forward", ROLE_FORWARD},
        {"gloo: mpi:", ROLE_COLLECTIVE},
        {"nccl: xccl: hccl:", ROLE_COLLECTIVE_CALL},
    };
    for (size_t i = 0; i < COUNT_OF(annotations); i++) {
        if (!str_starts_any(name, annotations[i].prefixes)) continue;
        label->kind = KIND_ANNOTATION;
        label->role = annotations[i].role;
        if (label->role == ROLE_STEP) label->number = parse_integer(str_skip(name, strlen("ProfilerStep#")));
        if (label->role == ROLE_INPUT && str_has(name, "_SingleProcess")) label->number = 0;
        if (label->role == ROLE_INPUT && str_has(name, "_MultiProcessing")) label->number = SOME_WORKERS;
        return;
    }
    if (str_starts_any(name, "c10d:: _c10d_functional:: c10d_functional:: record_param_comms"))
        label->role = ROLE_COLLECTIVE_CALL;
    else if (label->kind == KIND_OPERATOR && is_autograd_node(name))
        label->role = ROLE_BACKWARD;
    else if (str_ends(name, "(dynamo_timed)"))
        label->role = ROLE_COMPILE;
    else if (str_starts(name, "Torch-Compiled Region"))
        label->role = ROLE_FORWARD;
    else if (str_is_any(name, "aten::pin_memory aten::_pin_memory aten::is_pinned"))
        label->role = ROLE_BACKGROUND;
}

static Role role_of_python_call(Str name) {
    if (str_starts(name, "nn.Module: ")) return ROLE_MODULE;
    if (str_is(name, "Python GC")) return ROLE_GC;
    if (str_has(name, "torch/profiler/profiler.py(")) return ROLE_PROFILER;
    if (str_has(name, "torch/serialization.py(") && str_ends(name, "): save")) return ROLE_CHECKPOINT;
    if (str_has(name, "torch/autograd/__init__.py(") && str_ends(name, "): backward")) return ROLE_BACKWARD;
    if (str_has(name, "torch/nn/utils/clip_grad.py(")) return ROLE_OPTIMIZER;
    return ROLE_NONE;
}

static void classify(const KinetoEvent *event, Label *label) {
    Str name = event->name;
    label->kind = kind_of_category(event->category);
    // The exporter before Kineto has no categories, and repeats each operator under "CUDA functions".
    if (event->category.length == 0)
        label->kind = str_is(event->process, "CUDA functions")                                ? KIND_DEVICE_ANNOTATION
                      : str_is(event->process, "CPU functions") || str_starts(name, "aten::") ? KIND_OPERATOR
                                                                                              : KIND_OTHER;
    if (event->category.length == 0 && label->kind == KIND_OTHER) classify_framework_event(name, label);
    switch (label->kind) {
    case KIND_OPERATOR:
    case KIND_ANNOTATION: classify_framework_event(name, label); break;
    case KIND_PYTHON: label->role = role_of_python_call(name); break;
    case KIND_RUNTIME: label->role = role_of_runtime_call(name, &label->number); break;
    case KIND_KERNEL: label->role = role_of_kernel(name); break;
    case KIND_COPY: label->role = str_has_any(name, "HtoD DtoH") ? ROLE_TRANSFER : ROLE_NONE; break;
    case KIND_OVERHEAD: label->role = str_has_any(name, "Activity Instrumentation") ? ROLE_PROFILER : ROLE_NONE; break;
    default: break;
    }
}

// What `stepscope export` wrote carries its own classes, which no name could give back.
static bool restore_classes(Str args, Label *label) {
    Str classes = json_member(args, "stepscope");
    Str kind = json_unquoted(json_item(classes, 0)), role = json_unquoted(json_item(classes, 1));
    TRY(kind.length);
    for (Kind i = 0; i < KIND_COUNT; i++)
        if (str_is(kind, kind_name(i))) label->kind = i;
    for (Role i = ROLE_NONE + 1; i < ROLE_COUNT; i++)
        if (str_is(role, role_name(i))) label->role = i;
    label->number = parse_integer(json_item(classes, 2));
    return true;
}

bool kineto_label(Builder *builder, const KinetoEvent *event, uint32_t *row) {
    Label label = {.stack = NO_ROW, .number = UNKNOWN};
    if (!restore_classes(event->args, &label)) classify(event, &label);
    Str call_stack = json_member(event->args, "Call stack");
    if (label.kind == KIND_PYTHON && label.role != ROLE_MODULE) {
        TRY(add_python_frame(builder, NO_ROW, event->name, true, &label.stack));
    } else if (call_stack.length) {
        Buffer frames = {0};
        TRY(json_decode(&builder->scratch, &frames, call_stack) &&
            add_python_stack(builder, buffer_str(&frames), &label.stack));
        arena_release(&builder->scratch, frames.items);
    }
    return builder_string(builder, event->name, &label.name) &&
           builder_string(builder, event->category, &label.category) &&
           builder_string(builder, event->args, &label.args) && builder_label(builder, label, row);
}

// These operators exist only for a GPU.
static bool needs_gpu(Str operator) {
    return str_starts_any(operator, "aten::cudnn_ aten::_cudnn_ aten::miopen_ aten::_flash_attention_ "
                                    "aten::_efficient_attention_ aten::mps_ aten::_mps_ xla:: nccl: xccl: hccl:");
}

bool kineto_describe_source(Builder *builder) {
    Capture *capture = builder->capture;
    bool has_counters = false, has_torch = false, uses_gpu = false, traces_gpu = false;
    for (const Label *label = capture->labels.items; label < capture->labels.items + capture->labels.count; label++) {
        Str name = capture_text(capture, label->name);
        has_counters |= label->kind == KIND_COUNTER_RANGE;
        has_torch |= str_starts_any(name, "aten:: ProfilerStep# Optimizer.step#") || str_has(name, "at::native::") ||
                     (label->kind == KIND_WINDOW && str_starts(name, "PyTorch"));
        uses_gpu |= needs_gpu(name) || label->kind == KIND_DEVICE_ANNOTATION;
        traces_gpu |= label->role == ROLE_LAUNCH || is_device_work(label->kind) || label->kind == KIND_DEVICE_PHASE;
    }
    for (size_t i = 0; i < capture->allocations.count; i++) uses_gpu |= capture->allocations.items[i].device >= 0;
    if (uses_gpu && !traces_gpu) capture->facts.shows &= ~(uint32_t)SHOWS_DEVICE;
    if (has_counters) TRY(builder_note(builder, "was recorded with hardware counters, so it has no kernel timings"));
    if (has_torch) capture->facts.framework = FRAMEWORK_TORCH;
    return true;
}
