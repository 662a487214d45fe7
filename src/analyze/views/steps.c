#include "analyze/attribution.h"
#include "analyze/requests.h"
#include "analyze/views/all.h"

#define CAUSE_COLUMN(cause)                                                                                            \
    { cause "_ns", UNIT_DURATION, FOLD_FIRST, "the step's `" cause "` time; null if the capture has none" }

static const Column columns[] = {
    {"rank", UNIT_ID, FOLD_FIRST, "the training process"},
    {"capture", UNIT_ID, FOLD_FIRST, "the rank's profiled window or restart"},
    {"step", UNIT_ID, FOLD_FIRST, "the source's own number; recorded steps and validation batches each count from 0"},
    {"mode", UNIT_TEXT, FOLD_FIRST, "train or eval"},
    {"boundary", UNIT_TEXT, FOLD_FIRST, "what told the steps apart: marker, callback, optimizer or span"},
    {"start_ns", UNIT_TIME, FOLD_FIRST, "where the row before it ends"},
    {"duration_ns", UNIT_DURATION, FOLD_FIRST, "to where the next row starts"},
    {"marker_ns", UNIT_DURATION, FOLD_FIRST, "the marker's own length"},
    {"warmup", UNIT_FLAG, FOLD_FIRST, "left out of predictions"},
    {"epoch", UNIT_ID, FOLD_FIRST, "the framework's own number, or else passes over the training data from 0"},
    {"samples", UNIT_COUNT, FOLD_FIRST, "the batch size, summed over micro-batches"},
    {"tokens", UNIT_COUNT, FOLD_FIRST, "positions in those batches, padding included"},
    {"padding", UNIT_SHARE, FOLD_FIRST, "of them, where a mask on the host shows it"},
    {"flops", UNIT_FLOPS, FOLD_FIRST, "as given, or a counted step's scaled by tokens or samples"},
    {"device_ns", UNIT_DURATION, FOLD_FIRST, "summed length of the kernels, copies and memsets that the step launched"},
    {"work_ns", UNIT_DURATION, FOLD_FIRST,
     "in TensorFlow and JAX, from the end of the last step's work to the end of its own"},
    {"profiled", UNIT_FLAG, FOLD_FIRST, "in a window of some profiler; left out of predictions"},
    {"batches", UNIT_COUNT, FOLD_FIRST, "asked of a loader in it; several with micro-batches or steps_per_execution"},
    CAUSE_COLUMN("profiler"),
    CAUSE_COLUMN("gc"),
    CAUSE_COLUMN("compile"),
    CAUSE_COLUMN("checkpoint"),
    CAUSE_COLUMN("eval"),
    CAUSE_COLUMN("straggler"),
    CAUSE_COLUMN("communication"),
    CAUSE_COLUMN("input"),
    CAUSE_COLUMN("transfer"),
    CAUSE_COLUMN("optimizer"),
    CAUSE_COLUMN("compute"),
    CAUSE_COLUMN("launch"),
    CAUSE_COLUMN("host"),
};

enum { FIRST_CAUSE = COUNT_OF(columns) - CAUSE_COUNT };

static const int64_t *count_batches(Scope *scope, const Loop *loop) {
    int64_t *counts = arena_new(scope->arena, int64_t, loop->steps.count);
    U32Vec requests = {0};
    if (!counts || !list_requests(scope->analysis, loop, &requests)) return NULL;
    for (size_t i = 0; i < requests.count; i++) {
        const Step *step = step_at(loop, span_start(scope->capture, requests.items[i]));
        if (step) counts[step - loop->steps.items]++;
    }
    return counts;
}

static bool map(Scope *scope, Table *rows) {
    const Capture *capture = scope->capture;
    const Attribution *attribution = attribute_time(scope->analysis);
    Interval selected;
    TRY(attribution && scope_loop(scope, &selected));
    const Loop *loop = scope->analysis->loop;
    int64_t *launched = arena_new(scope->arena, int64_t, loop->steps.count);
    const int64_t *batches = count_batches(scope, loop);
    TRY(launched && batches);
    for (uint32_t row = 0; row < span_count(capture); row++) {
        if (span_launch(capture, row) == NO_ROW || !is_device_work(span_kind(capture, row))) continue;
        const Step *step = step_at(loop, issue_time(capture, row));
        if (step)
            launched[step - loop->steps.items] =
                add_capped(launched[step - loop->steps.items], span_duration(capture, row));
    }
    for (size_t i = 0; i < loop->steps.count; i++) {
        const Step *step = &loop->steps.items[i];
        if (step->time.end <= selected.start || step->time.start >= selected.end) continue;
        bool is_traced = launched[i] || (attribution->basis == BASIS_DEVICE_TRACE && !capture->facts.is_whole_job);
        TRY(table_add(rows, scope_rank(scope), integer(scope->analysis->number), integer(step->number),
                      word(step->is_eval ? "eval" : "train"), word(loop->boundary), scope_time(scope, step->time.start),
                      integer(interval_length(step->time)), integer(step->marker_ns),
                      integer(step->is_warmup || step->is_counted), integer(step->epoch), integer(step->samples),
                      step->tokens ? integer(step->tokens) : NO_VALUE,
                      step->masked_tokens ? real((double)step->padding / (double)step->masked_tokens) : NO_VALUE,
                      step->flops > 0 ? real(step->flops) : NO_VALUE, is_traced ? integer(launched[i]) : NO_VALUE));
        table_set_number(rows, rows->row_count - 1, table_column(rows, "profiled"), integer(step->is_profiled));
        if (batches[i]) table_set_number(rows, rows->row_count - 1, table_column(rows, "batches"), integer(batches[i]));
        if (step->work_ns)
            table_set_number(rows, rows->row_count - 1, table_column(rows, "work_ns"), integer(step->work_ns));
        for (Cause cause = 0; cause < CAUSE_COUNT; cause++)
            if (attribution->by_cause[cause].count)
                table_set_number(rows, rows->row_count - 1, FIRST_CAUSE + cause,
                                 integer(intervals_length_within(&attribution->by_cause[cause], step->time)));
    }
    return true;
}

const View steps_view = {
    .name = "steps",
    .help = "each step of each rank, with its time by cause",
    VIEW_COLUMNS(columns),
    .order = "rank capture start_ns",
    .map = map,
    .empty = "Steps need optimizer updates, stepscope.step(), or a profiler schedule with prof.step()."};
