#include "analyze/compute/operators.h"
#include "analyze/core/all_views.h"
#include "model/args.h"

static const Column columns[] = {
    {"name", UNIT_TEXT, FOLD_KEY, "the kernel's full name"},
    {"operator", UNIT_TEXT, FOLD_KEY, "the operator that launched it"},
    {"grid", UNIT_TEXT, FOLD_KEY, "blocks in each dimension, as JSON"},
    {"block", UNIT_TEXT, FOLD_KEY, "threads in each dimension, as JSON"},
    {"registers", UNIT_COUNT, FOLD_KEY, "registers for each thread"},
    {"shared_bytes", UNIT_BYTES, FOLD_KEY, "shared memory for each block"},
    {"calls", UNIT_COUNT, FOLD_SUM, "how often it ran with this configuration"},
    {"total_ns", UNIT_DURATION, FOLD_SUM, "its total GPU time"},
    {"min_ns", UNIT_DURATION, FOLD_MIN, "its shortest call"},
    {"max_ns", UNIT_DURATION, FOLD_MAX, "its longest call"},
};

// As if the source had not put the list, or its numbers, in quotes.
static bool add_dimensions(Scope *scope, uint32_t row, ArgPlace place) {
    Str written = arg_value(scope->capture, row, place);
    for (size_t i = 0; i < written.length; i++)
        if (!(place.was_quoted && is_space(written.data[i])) && written.data[i] != '"')
            TRY(buffer_add(scope->arena, &scope->text, (Str){written.data + i, 1}));
    return true;
}

static bool map(Scope *scope, Table *rows) {
    static const Arg args[] = {ARG_GRID, ARG_BLOCK, ARG_REGISTERS, ARG_SHARED_MEMORY, ARG_OPERATOR};
    const Capture *capture = scope->capture;
    ArgPlace **places = arena_new(scope->arena, ArgPlace *, capture->labels.count);
    TRY(places);
    for (uint32_t row = 0; row < span_count(capture); row++) {
        if (span_kind(capture, row) != KIND_KERNEL || !scope_has_span(scope, row)) continue;
        ArgPlace *own = places[capture->spans.label.items[row]];
        if (!own) {
            TRY(own = places[capture->spans.label.items[row]] = arena_new(scope->arena, ArgPlace, COUNT_OF(args)));
            for (size_t i = 0; i < COUNT_OF(args); i++) own[i] = arg_place(capture, span_label(capture, row), args[i]);
        }
        Value duration = integer(span_duration(capture, row));
        Value op = own[4].text.length
                       ? text(stated_operator(capture, span_label(capture, row)))
                       : span_name_or_null(capture, innermost_operator(capture, span_launch(capture, row)));
        scope->text.count = 0;
        TRY(add_dimensions(scope, row, own[0]));
        size_t grid_length = scope->text.count;
        TRY(add_dimensions(scope, row, own[1]));
        Str both = buffer_str(&scope->text);
        TRY(table_add(
            rows, text(span_name(capture, row)), op, text_or_null((Str){both.data, grid_length}),
            text_or_null(str_skip(both, grid_length)), integer(parse_integer(arg_value(capture, row, own[2]))),
            integer(parse_integer(arg_value(capture, row, own[3]))), integer(1), duration, duration, duration));
    }
    return true;
}

const View kernels_by_launch_view = {.name = "kernels_by_launch",
                                     .help = "kernel time for each grid, block, register count and shared memory size",
                                     VIEW_COLUMNS(columns),
                                     .order = "-total_ns name operator",
                                     .map = map,
                                     .empty = NEEDS_DEVICE_TRACE};
