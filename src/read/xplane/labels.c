#include "read/xplane/labels.h"

#include "base/json/tokens.h"
#include "model/args.h"
#include "read/classify/arg_keys.h"

#include <inttypes.h>
#include <math.h>

bool write_number(Arena *arena, Buffer *out, EventStat stat) {
    if (stat.type == STAT_REAL)
        return isfinite(wire_double(stat.bits)) ? buffer_format(arena, out, "%.9g", wire_double(stat.bits))
                                                : buffer_add(arena, out, STR("null"));
    char digits[24], *first = digits + sizeof digits;
    bool is_negative = stat.type == STAT_SIGNED && (int64_t)stat.bits < 0;
    uint64_t rest = is_negative ? -stat.bits : stat.bits;
    for (; rest >= 100; rest /= 100) {
        *--first = (char)('0' + rest % 100 % 10);
        *--first = (char)('0' + rest % 100 / 10);
    }
    do *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (is_negative) *--first = '-';
    return buffer_add(arena, out, str_between(first, digits + sizeof digits));
}

typedef struct {
    Arena *arena;
    Buffer text;
} Args;

static bool add_key(Args *args, Str key) {
    return buffer_add(args->arena, &args->text, args->text.count ? STR(",") : STR("{")) &&
           json_encode(args->arena, &args->text, key) && buffer_add(args->arena, &args->text, STR(":"));
}

static bool add_text(Args *args, const char *key, Str value) {
    return value.length == 0 || (add_key(args, str(key)) && json_encode(args->arena, &args->text, value));
}

static bool add_real(Args *args, const char *key, double value) {
    return !isfinite(value) || (add_key(args, str(key)) && buffer_format(args->arena, &args->text, "%.15g", value));
}

// Details are words such as "regs:32" and "grid:10,1,1".
static Str detail(Str details, const char *key) {
    for (Str word; (word = str_take_word(&details)).length;)
        if (str_is(str_take(&word, ':'), key)) return word;
    return (Str){0};
}

static bool add_dimensions(Args *args, const char *key, Str sizes, double *product) {
    double x = parse_real(str_take(&sizes, ',')), y = parse_real(str_take(&sizes, ',')), z = parse_real(sizes);
    *product = x * y * z;
    return !isfinite(*product) ||
           (add_key(args, str(key)) && buffer_format(args->arena, &args->text, "[%.0f, %.0f, %.0f]", x, y, z));
}

static bool add_launch_shape(Args *args, const EventShape *shape) {
    static const char *const shared_keys[] = {"shm", "static_shared", "dynamic_shared", "group_mem"};
    Str details = shape_stat(shape, "kernel_details").text;
    double shared = NAN, blocks, threads;
    for (size_t i = 0; i < COUNT_OF(shared_keys); i++) {
        double part = parse_real(detail(details, shared_keys[i]));
        if (!isnan(part)) shared = fmax(shared, 0) + part;
    }
    int64_t multiprocessors = stat_integer(plane_stat(shape->plane, "core_count"));
    return add_dimensions(args, ARG_KEY_GRID, detail(details, "grid"), &blocks) &&
           add_dimensions(args, ARG_KEY_BLOCK, detail(details, "block"), &threads) &&
           add_real(args, ARG_KEY_REGISTERS, parse_real(detail(details, "regs"))) &&
           add_real(args, ARG_KEY_SHARED_MEMORY, shared) &&
           add_real(args, ARG_KEY_OCCUPANCY, parse_real(detail(details, "occ_pct"))) &&
           add_real(args, ARG_KEY_BLOCKS_PER_SM, multiprocessors > 0 ? blocks / (double)multiprocessors : NAN);
}

static bool add_known_args(Args *args, const EventShape *shape, const EventMeaning *meaning) {
    if (is_on_device(meaning->kind) && shape->plane->device != UNKNOWN)
        TRY(add_real(args, ARG_KEY_DEVICE, (double)shape->plane->device));
    if (meaning->kind == KIND_KERNEL) TRY(add_launch_shape(args, shape));
    Str details = shape_stat(shape, meaning->kind == KIND_COPY ? "memcpy_details" : "memset_details").text;
    if (is_on_device(meaning->kind))
        TRY(add_real(args, ARG_KEY_BYTES,
                     fmax(parse_real(detail(details, "size")), parse_real(detail(details, "num_bytes")))));
    if (meaning->role == ROLE_STAGE) TRY(add_text(args, ARG_KEY_STAGE_SOURCE, shape_stat(shape, "name").text));
    if (meaning->hint == HINT_TPU_OP && meaning->role == ROLE_COLLECTIVE) {
        Str kind = meaning->op_type;
        char plain[32] = {0};
        for (size_t i = 0; i < kind.length && i < sizeof plain - 1; i++)
            plain[i] = (char)(kind.data[i] == '-' ? '_' : kind.data[i]);
        TRY(add_text(args, ARG_KEY_COLLECTIVE, str(plain)));
    }
    if (shape_stat(shape, "eager_op").type && meaning->kind == KIND_OPERATOR) TRY(add_real(args, ARG_KEY_EAGER, 1));
    return add_text(args, ARG_KEY_OPERATOR, meaning->op) && add_text(args, ARG_KEY_OPERATOR_TYPE, meaning->op_type) &&
           (meaning->hint != HINT_TPU_OP || add_text(args, "hlo", shape->name->name));
}

static bool add_stats(Args *args, const EventShape *shape, const EventMeaning *meaning) {
    for (size_t i = 0; i < shape->count; i++) {
        EventStat stat = shape->stats[i];
        const StatName *name = &shape->plane->stat_names.items[stat.name];
        bool is_hole = i < shape->own_count && stat.type != STAT_TEXT && name->use != STAT_DEFINES;
        if (name->use == STAT_INTERNAL || (is_hole && is_memory_cue(meaning->hint))) continue;
        TRY(add_key(args, name->name));
        TRY(is_hole                  ? vec_push(args->arena, &args->text, JSON_HOLE)
            : stat.type == STAT_TEXT ? json_encode(args->arena, &args->text, stat.text)
                                     : write_number(args->arena, &args->text, stat));
    }
    return true;
}

// The tracer writes "$file.py:12 function". With no folder in it, nothing tells the user's files from a library's.
static bool add_frame(Builder *builder, Str text, uint32_t *stack) {
    Str function = str_skip(text, 1), place = str_take(&function, ' '), file = str_take(&place, ':');
    int64_t line = parse_integer(place);
    bool has_place = line >= 0 && line <= UINT32_MAX;
    Frame frame = {.line = has_place ? (uint32_t)line : 0, .first_line = has_place ? (uint32_t)line : 0};
    uint32_t row;
    return builder_valid_string(builder, has_place ? function : str_skip(text, 1), &frame.function) &&
           builder_valid_string(builder, has_place ? file : STR(""), &frame.file) &&
           builder_frame(builder, frame, &row) && builder_stack(builder, NO_ROW, row, stack);
}

bool label_event(Builder *builder, const EventShape *shape, const EventMeaning *meaning, uint32_t *row) {
    Label label = {.kind = meaning->kind, .role = meaning->role, .number = meaning->number, .stack = NO_ROW};
    Args args = {.arena = &builder->scratch};
    bool done = (meaning->kind != KIND_PYTHON || add_frame(builder, meaning->name, &label.stack)) &&
                add_known_args(&args, shape, meaning) && add_stats(&args, shape, meaning) &&
                (args.text.count == 0 || buffer_add(args.arena, &args.text, STR("}"))) &&
                builder_string(builder, buffer_str(&args.text), &label.args) &&
                builder_valid_string(builder, meaning->name, &label.name) &&
                builder_string(builder, meaning->category, &label.category) && builder_label(builder, label, row);
    arena_release(args.arena, args.text.items);
    return done;
}
