#include "rules/sagemaker/common.h"

enum { THRESHOLD = 1 };

static bool check(RuleContext *context) {
    double start = NAN, end = NAN, first_step = NAN;
    EACH_ROW(row, whole(context, "captures")) {
        // What comes before a mere window's first step may be training too.
        if (row_integer(row, "whole_job") != 1) return true;
        start = fmin(start, row_real(row, "start_ns"));
        end = fmax(end, row_real(row, "end_ns"));
        first_step = fmin(first_step, row_real(row, "loop_start_ns"));
    }
    double waited = fmin(first_step, end) - start, minutes = waited / 60e9;
    if (!(minutes > context->parameters[THRESHOLD])) return true;
    bool has_steps = !isnan(first_step);
    Finding finding = {
        .cause = "startup",
        .summary = text_format(
            context->arena, has_steps ? "The first step came after %.3g minutes" : "No step was seen in %.3g minutes",
            minutes),
        .action = has_steps ? "Look for downloads and preprocessing that could be done once, beforehand"
                            : "Check that the job has begun to train, and that its steps are being recorded",
        .reason = "the machines are paid for while nothing trains",
        .rank = UNKNOWN,
        .evidence = {{"initialization_ns", integer(llround(waited))}, {"share", real(waited / (end - start))}}};
    return fire(context, waited / (end - start), finding);
}

const Rule max_initialization_time_rule = {
    .name = "MaxInitializationTime",
    .help = "the job takes long to reach its first step",
    .view = "captures",
    .needs_no_ranks = true,
    .parameters = {SCAN_INTERVAL_PARAMETER, {"threshold", 20, 0, 1e9, "minutes to wait for the first step"}},
    .check = check};
