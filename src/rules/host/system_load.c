#include "rules/core/findings.h"
#include "rules/core/readings.h"

// The mean over all cores or GPUs, in percent; NAN when there are none.
static double mean_of(const RuleContext *context, const char *metric) {
    double sum = 0, count = 0;
    EACH_READING(row, context, metric) {
        sum += row_real(row, "mean");
        count++;
    }
    return sum / count;
}

// With no steps there is no budget, and the load is all that can be told. A recording says itself why it has none.
static bool check(RuleContext *context) {
    if (context->ranks.count || !context->report->sources.count ||
        !strcmp(context->report->sources.items[0].format, "stepscope"))
        return true;
    double gpus = mean_of(context, "gpu_utilization"), cores = mean_of(context, "cpu_utilization");
    double busiest = row_real(highest_reading(context, (Str){0}, "cpu_utilization"), "mean");
    if (isnan(gpus) && isnan(cores)) return true;
    Buffer text = {0};
    TRY(buffer_add(context->arena, &text, STR("There are only system metrics: on average")) &&
        (isnan(gpus) ||
         buffer_format(context->arena, &text, " the GPUs are %.0f%% busy%s", gpus, isnan(cores) ? "" : ", and")) &&
        (isnan(cores) ||
         buffer_format(context->arena, &text, " the cores are %.0f%% busy, the busiest %.0f%%", cores, busiest)));
    Finding finding = {.cause = cause_name(gpus >= 60 || isnan(gpus) ? CAUSE_COMPUTE : CAUSE_HOST),
                       .summary = text.items,
                       .action = "`stepscope show system` has every metric",
                       .reason = "steps, causes and predictions need `stepscope record` or a trace",
                       .location.line = UNKNOWN,
                       .rank = UNKNOWN,
                       .speedup = NO_SPEEDUP,
                       .evidence = {{"gpu_utilization", real(gpus / 100)},
                                    {"cpu_utilization", real(cores / 100)},
                                    {"busiest_core", real(busiest / 100)}}};
    return add_finding(context, finding);
}

const Rule system_load_rule = {.name = "system_load",
                               .help = "sums up a source that has system metrics only",
                               .view = "system",
                               .whole_views = "system_by_phase",
                               .needs_no_ranks = true,
                               .check = check};
