// The readings of hosts and GPUs, as rows of `system_by_phase`.
#pragma once

#include "rules/core/rule.h"

// Fewer say nothing of a job.
enum { LEAST_READINGS = 10 };

#define EACH_READING(row, context, metric)                                                                             \
    for (Row row = next_reading((Row){whole(context, "system_by_phase"), 0}, metric); row_exists(row);                 \
         (row).index++, (row) = next_reading(row, metric)) // NOLINT(bugprone-macro-parentheses)

// The first row of the metric from this one on that sums up training, or the time of which no phase is known. GPUs
// that the job is known not to use are left out.
Row next_reading(Row row, const char *metric);

// The same, of another metric of that row's host and device.
Row reading_beside(Row row, const char *metric);

// That with the highest mean; on any host if `host` is empty.
Row highest_reading(const RuleContext *context, Str host, const char *metric);

// The same without the warm-up.
Row highest_steady_reading(const RuleContext *context, Str host, const char *metric);

static inline double steady_mean(Row row) { return row_real(row, "_steady_mean"); }

// The highest value of a metric of that row's host and device in any phase; NAN when there is none.
double peak_beside(Row row, const char *metric);

// "gpu1 of node3", without the host where there is only one. NULL when memory runs out.
const char *name_source(const RuleContext *context, Str host, Str device);

static inline const char *source_of(const RuleContext *context, Row row) {
    return name_source(context, row_text(row, "host"), row_text(row, "device"));
}

static inline Str host_of(const RuleContext *context, int64_t rank) {
    return row_text(row_of_rank(whole(context, "captures"), rank), "host");
}

// The share of steady training in which a kernel ran on the job's busiest GPU; NAN when unknown.
double highest_utilization(const RuleContext *context);

// Whether the ranks have not said which GPUs they use, and more are at work than there are ranks.
bool may_be_anothers_gpu(const RuleContext *context);
