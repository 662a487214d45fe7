#include "read/xplane/meanings.h"

#include "base/numbers.h"
#include "read/device_calls.h"

#include <ctype.h>

static bool is_made_of(Str text, const char *others) {
    for (size_t i = 0; i < text.length; i++)
        TRY(isalnum((unsigned char)text.data[i]) || (text.data[i] && strchr(others, text.data[i])));
    return text.length > 0;
}

// "scope/name:Type" gives both; any other text neither.
static bool split_op(Str text, Str *name, Str *type) {
    Str left = str_take(&text, ':');
    TRY(is_made_of(left, "_./>-") && is_made_of(text, "_") &&
        (isupper((unsigned char)*text.data) || *text.data == '_'));
    *name = left;
    *type = text;
    return true;
}

// Keras names an optimizer's scope after its class: "Adam", "adam_1", "sgd_1_1".
static bool is_update(Str op, Str type) {
    if (str_starts_any(type, "ResourceApply ResourceSparseApply Apply")) return true;
    while (op.length) {
        Str scope = str_take(&op, '/');
        char word[16] = {0};
        for (size_t i = 0; i < scope.length && i < sizeof word - 1 && isalpha((unsigned char)scope.data[i]); i++)
            word[i] = (char)tolower((unsigned char)scope.data[i]);
        if (op.length && str_is_any(str(word), "adam adamw adamax adagrad adadelta adafactor nadam sgd rmsprop ftrl "
                                               "lamb lion muon"))
            return true;
    }
    return false;
}

static int64_t last_number(Str text) {
    const char *blank = str_find_last(text, " ");
    return parse_integer(blank ? str_between(blank + 1, text.data + text.length) : text);
}

// Whether one of the runs of letters in `name` is in the list.
static bool has_word(Str name, const char *list) {
    char word[16];
    for (size_t i = 0, length = 0; i <= name.length; i++) {
        bool is_letter = i < name.length && isalpha((unsigned char)name.data[i]);
        if (is_letter && length < sizeof word) word[length++] = (char)tolower((unsigned char)name.data[i]);
        if (is_letter) continue;
        if (str_is_any((Str){word, length}, list)) return true;
        length = 0;
    }
    return false;
}

static bool names_validation(Str name) {
    return str_starts_any(name, "test eval val Test Eval Val") && !str_starts_any(name, "value Value");
}

static bool classify_marker(const EventShape *shape, EventMeaning *meaning) {
    EventStat number = shape_stat(shape, "step_num"), stored = shape_stat(shape, "step_name");
    Str purpose = shape_stat(shape, "graph_type").type ? shape_stat(shape, "graph_type").text : meaning->name;
    bool is_marked = number.type || str_starts(meaning->name, "Profiled batch");
    TRY(is_marked || stored.type);
    meaning->kind = KIND_ANNOTATION;
    meaning->role = names_validation(purpose) ? ROLE_EVAL_STEP : ROLE_STEP;
    meaning->number = number.type ? stat_integer(number) : last_number(is_marked ? meaning->name : stored.text);
    if (meaning->role == ROLE_STEP) meaning->hint = is_marked ? HINT_STEP : HINT_STORED_STEP;
    return true;
}

static bool classify_program(const EventShape *shape, EventMeaning *meaning) {
    Str call = shape_stat(shape, "tf_function_call").text;
    if (str_starts(meaning->name, "PjitFunction(")) {
        meaning->role = ROLE_PROGRAM;
        meaning->hint = HINT_JAX_CALL;
    } else if (call.length) {
        meaning->role = str_starts(call, "traced") ? ROLE_TRACING : ROLE_PROGRAM;
    } else if (str_starts_any(meaning->name, "backend_compile trace_to_jaxpr trace_to_subjaxpr lower_sharding_comput "
                                             "lower_parallel_callable lower_jaxpr_to_module XlaCompiler::Compile "
                                             "CompileToLocalExecutable TpuCompileOp") ||
               str_ends(meaning->name, "Compiler::Compile")) {
        meaning->role = ROLE_COMPILE;
    }
    if (meaning->role) meaning->kind = KIND_ANNOTATION;
    return meaning->role != ROLE_NONE;
}

static bool classify_operator(const EventShape *shape, EventMeaning *meaning) {
    Str name = meaning->name, eager = shape_stat(shape, "eager_op").text;
    if (str_starts(name, "Iterator::")) {
        meaning->role = ROLE_STAGE;
        meaning->op_type = STR("Dataset");
    } else if (shape_stat(shape, "hlo_op").type) {
        meaning->role = ROLE_DEFERRED;
        meaning->hint = HINT_XLA_OP;
        meaning->op_type = str_take(&name, '.');
    } else if (eager.length && stat_integer(shape_stat(shape, "is_func")) == 0) {
        meaning->name = meaning->op_type = eager;
        if (str_is(eager, "MakeIterator")) meaning->role = ROLE_INPUT_START;
    } else {
        TRY(split_op(name, &meaning->name, &meaning->op_type));
        if (is_update(meaning->name, meaning->op_type)) meaning->role = ROLE_OPTIMIZER;
        if (str_is_any(meaning->op_type, "SaveV2 MergeV2Checkpoints")) meaning->role = ROLE_CHECKPOINT;
    }
    meaning->kind = KIND_OPERATOR;
    return true;
}

// The runtimes write their own events as C++ names or as phrases. What is left was named by the user.
static bool is_users_name(Str name) {
    for (size_t i = 1; i < name.length; i++) TRY(!isupper((unsigned char)name.data[i]) && name.data[i] != ':');
    return name.length && !str_starts_any(name, "Wait Handle Linearize Transpose tf. convert_to_tensor");
}

// JAX has no input pipeline of its own, so a range's name is all there is to go by.
static bool names_input(Str name) {
    return str_is_any(name, "data input") || has_word(name, "dataloader dataloading") ||
           (has_word(name, "load loader loading fetch fetching next get read reading") &&
            has_word(name, "batch batches minibatch data dataset input inputs"));
}

static void classify_host_event(const EventShape *shape, EventMeaning *meaning) {
    Str name = meaning->name;
    if (shape_stat(shape, "correlation_id").type) {
        meaning->kind = KIND_RUNTIME;
        meaning->role = role_of_runtime_call(name, &meaning->number);
    } else if (str_starts(name, "$")) {
        meaning->kind = KIND_PYTHON;
        if (str_starts(name, "$profiler.py:") && str_has_any(name, "start_trace stop_trace"))
            meaning->role = ROLE_PROFILER;
        if (str_starts_any(name, "$api.py: $array.py:") && str_has_any(name, "block_until_ready device_get"))
            meaning->role = ROLE_SYNC;
    } else if (str_starts(name, "IteratorGetNext") && str_ends(name, "::DoCompute")) {
        meaning->kind = KIND_ANNOTATION;
        meaning->role = ROLE_AWAITED_INPUT;
    } else if (str_is_any(name, "MemoryAllocation MemoryDeallocation")) {
        meaning->hint = str_is(name, "MemoryAllocation") ? HINT_ALLOCATION : HINT_FREE;
    } else if (str_starts(name, "ThreadpoolListener::St") && shape->line == LINE_XLA_THREAD) {
        meaning->hint = str_ends(name, "StartRegion") ? HINT_REGION_START : HINT_REGION_END;
        if (meaning->hint == HINT_REGION_START) meaning->role = ROLE_DEFERRED;
    } else if (!classify_marker(shape, meaning) && !classify_program(shape, meaning) &&
               !classify_operator(shape, meaning) && is_users_name(name)) {
        meaning->kind = KIND_ANNOTATION;
        if (names_input(name)) meaning->role = ROLE_INPUT;
    }
}

// XLA's kernels name their operator as a path, such as "jit(f)/dot_general", or only by its HLO instruction.
static void find_operator(const EventShape *shape, EventMeaning *meaning) {
    Str op = shape_stat(shape, "tf_op").text;
    if (split_op(op, &meaning->op, &meaning->op_type) ||
        split_op(shape_stat(shape, "level 0").text, &meaning->op, &meaning->op_type))
        return;
    if (!str_has(op, "/")) op = shape_stat(shape, "name").text;
    if (op.length == 0) op = shape_stat(shape, "hlo_op").text;
    meaning->op = op = str_take(&op, ':');
    const char *slash = str_find_last(op, "/");
    if (slash) op = str_between(slash + 1, op.data + op.length);
    while (op.length > meaning->op_type.length && !strchr(".[", op.data[meaning->op_type.length]))
        meaning->op_type = (Str){op.data, meaning->op_type.length + 1};
}

static void classify_stream_event(const EventShape *shape, EventMeaning *meaning) {
    Str name = meaning->name;
    find_operator(shape, meaning);
    if (shape_stat(shape, "kernel_details").type) {
        meaning->kind = KIND_KERNEL;
        if (role_of_kernel(name) == ROLE_COLLECTIVE)
            meaning->role = ROLE_COLLECTIVE;
        else if (is_update(meaning->op, meaning->op_type))
            meaning->role = ROLE_OPTIMIZER;
    } else if (shape_stat(shape, "memset_details").type || str_starts(name, "Memset")) {
        meaning->kind = KIND_MEMSET;
    } else if (shape_stat(shape, "memcpy_details").type) {
        meaning->kind = KIND_COPY;
        if (str_has_any(name, "H2D D2H HToD DToH HostToDevice DeviceToHost")) meaning->role = ROLE_TRANSFER;
    }
}

static void classify_tpu_op(const EventShape *shape, EventMeaning *meaning) {
    Str category = shape_stat(shape, "hlo_category").text;
    if (shape->name->display_name.length) meaning->name = shape->name->display_name;
    // These hold other ops, which do the work.
    if (str_is_any(category, "while conditional call")) return;
    find_operator(shape, meaning);
    if (meaning->op.length == 0) meaning->op = meaning->name;
    if (category.length) meaning->op_type = category;
    meaning->kind = KIND_KERNEL;
    meaning->hint = HINT_TPU_OP;
    if (str_starts(category, "infeed")) meaning->role = ROLE_AWAITED_INPUT;
    if (str_starts_any(category, "all-reduce all-gather all-to-all reduce-scatter collective-"))
        meaning->role = ROLE_COLLECTIVE;
}

EventMeaning meaning_of_event(const EventShape *shape) {
    EventMeaning meaning = {.name = shape->name->name, .number = UNKNOWN, .category = STR("host")};
    if (shape->line <= LINE_XLA_THREAD) classify_host_event(shape, &meaning);
    if (shape->line == LINE_UNKNOWN) meaning.category = STR("");
    if (shape->line <= LINE_XLA_THREAD || shape->line == LINE_UNKNOWN) return meaning;
    meaning.kind = KIND_DEVICE_ANNOTATION;
    meaning.category = shape->plane->kind == PLANE_GPU ? STR("gpu") : STR("tpu");
    if (shape->line == LINE_STREAM) classify_stream_event(shape, &meaning);
    if (shape->line == LINE_TPU_OPS) classify_tpu_op(shape, &meaning);
    if (shape->line == LINE_TPU_MODULES) {
        meaning.role = ROLE_PROGRAM;
        meaning.hint = HINT_MODULE;
    } else if (shape->line == LINE_DEVICE_STEPS) {
        meaning.role = ROLE_STEP;
        meaning.hint = HINT_DEVICE_STEP;
        meaning.number = last_number(meaning.name);
    }
    return meaning;
}
