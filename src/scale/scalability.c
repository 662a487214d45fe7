#include "scale/scalability.h"

const char *const scale_table_names[] = {"points", "strategies", "losses", "forecasts", "recommendations", "jobs"};

// clang-format off
static const Column point_columns[] = {
    {"strategy", UNIT_TEXT}, {"workers", UNIT_COUNT}, {"jobs", UNIT_COUNT}, {"trials", UNIT_COUNT},
    {"epochs", UNIT_COUNT}, {"epoch_time_s", UNIT_REAL}, {"epoch_time_stddev_s", UNIT_REAL},
    {"epoch_time_min_s", UNIT_REAL}, {"epoch_time_max_s", UNIT_REAL},
    {"steady_epoch_time_s", UNIT_REAL}, {"steady_epoch_time_stddev_s", UNIT_REAL}, {"step_time_s", UNIT_REAL},
    {"speedup", UNIT_REAL}, {"efficiency", UNIT_SHARE}, {"steady_speedup", UNIT_REAL}, {"steady_efficiency", UNIT_SHARE},
    {"scaling", UNIT_TEXT}, {"samples_per_s", UNIT_REAL}, {"samples_per_epoch", UNIT_REAL}, {"global_batch", UNIT_REAL},
    {"energy_wh", UNIT_REAL}, {"energy_coverage", UNIT_SHARE}, {"sampled_workers", UNIT_COUNT},
    {"sampled_energy_wh", UNIT_REAL}, {"gpu_power_w", UNIT_REAL}, {"gpu_utilization", UNIT_SHARE},
    {"computation_fraction", UNIT_SHARE}, {"computation_vs_communication", UNIT_SHARE}, {"computation_basis", UNIT_TEXT},
    {"cost", UNIT_REAL}};
static const Column strategy_columns[] = {
    {"strategy", UNIT_TEXT}, {"baseline_workers", UNIT_COUNT}, {"per", UNIT_TEXT}, {"scaling", UNIT_TEXT},
    {"scaling_basis", UNIT_TEXT}, {"curve", UNIT_TEXT}, {"verdict", UNIT_TEXT}, {"steady", UNIT_FLAG}};
static const Column loss_columns[] = {
    {"strategy", UNIT_TEXT}, {"workers", UNIT_COUNT}, {"cause", UNIT_TEXT}, {"efficiency_lost", UNIT_SHARE}};
static const Column job_columns[] = {
    {"job", UNIT_TEXT}, {"strategy", UNIT_TEXT}, {"workers", UNIT_COUNT}, {"trial", UNIT_FLAG}, {"status", UNIT_TEXT},
    {"worker_batch", UNIT_REAL}, {"epochs", UNIT_COUNT}, {"epoch_time_s", UNIT_REAL},
    {"steady_epoch_time_s", UNIT_REAL}, {"step_time_s", UNIT_REAL}, {"sampled_workers", UNIT_COUNT}};
// clang-format on

const char *scaling_name(Scaling scaling) { return (const char *[]){NULL, "strong", "weak", "mixed"}[scaling]; }

static bool add_point(Scalability *result, const Strategy *strategy, const ScalingPoint *point) {
    double hours = point->epochs.mean / HOUR_S;
    const char *basis = point->split.total == 0 ? NULL : point->is_estimate ? "estimate" : "timeline";
    return table_add(&result->tables[POINTS], word(point->strategy), integer(point->workers),
                     count_of(point->job_count), count_of(point->trial_count), count_of(point->epochs.count),
                     real(point->epochs.mean), real(point->epochs.deviation), real(point->epochs.least),
                     real(point->epochs.most), real(point->steady_epochs.mean), real(point->steady_epochs.deviation),
                     real(point->step_seconds), real(point->speedup), real(point->efficiency),
                     real(point->steady_speedup), real(point->steady_efficiency), word(scaling_name(strategy->scaling)),
                     real(point->samples_per_s), real(point->epoch_samples), real(point->global_batch),
                     real(point->watts * hours), real(point->coverage), integer(point->sampled_workers),
                     real(point->joules / HOUR_S), real(point->watts), real(point->utilization),
                     real(computation_fraction(point->split)), real(fraction_against_communication(point->split)),
                     word(basis), real(result->options.price * (double)point->workers * hours));
}

static bool add_losses(Table *losses, const Strategy *strategy, const ScalingPoint *point) {
    for (Cause cause = 0; cause < CAUSE_COUNT && point != strategy->baseline; cause++) {
        double lost = efficiency_lost(strategy, point, cause);
        if (!isnan(lost) && lost != 0)
            TRY(table_add(losses, word(point->strategy), integer(point->workers), word(cause_name(cause)), real(lost)));
    }
    return true;
}

static bool write_curve(Arena *arena, const Strategy *strategy, Buffer *formula) {
    if (!strategy->has_curve) return true;
    const Fit *fit = &strategy->curve.fits[strategy->curve.chosen];
    TRY(buffer_format(arena, formula, "%.4g + %.4g/n", fit->fixed, fit->divided));
    return fit->growing == 0 ||
           buffer_format(arena, formula, " + %.4g*%s", fit->growing, fit->growth == GROWS_BY_LOG ? "log2(n)" : "n");
}

static bool add_strategy(Scalability *result, const Strategy *strategy, const char *verdict) {
    static const char *const bases[] = {"samples", "given", "step_work", "assumed"};
    Buffer formula = {0};
    for (const ScalingPoint *point = strategy->points; point < points_end(strategy); point++)
        TRY(add_point(result, strategy, point) && add_losses(&result->tables[LOSSES], strategy, point));
    return write_curve(&result->arena, strategy, &formula) &&
           table_add(&result->tables[STRATEGIES], word(strategy->name),
                     strategy->baseline ? integer(strategy->baseline->workers) : NO_VALUE,
                     strategy->baseline ? word(unit_name(strategy)) : NO_VALUE, word(scaling_name(strategy->scaling)),
                     strategy->scaling ? word(bases[strategy->basis]) : NO_VALUE, text_or_null(buffer_str(&formula)),
                     word(verdict), integer(strategy->advises_by_steady));
}

static bool add_job(Table *jobs, const StudyJob *job) {
    return table_add(jobs, word(job->name), word(job->strategy), integer(job->workers),
                     integer((job->flags & JOB_IS_TRIAL) != 0), word(status_name(job->status)), real(job->worker_batch),
                     count_of(job->epochs.count), real(epoch_statistics(job, 1, false).mean),
                     real(epoch_statistics(job, 1, true).mean), real(job->step_seconds), integer(job->gpus.workers));
}

bool assess_study(Study *study, const ScaleOptions *options, Scalability *result) {
    *result = (Scalability){.study = study, .options = *options};
    table_init(&result->tables[POINTS], point_columns, COUNT_OF(point_columns));
    table_init(&result->tables[STRATEGIES], strategy_columns, COUNT_OF(strategy_columns));
    table_init(&result->tables[LOSSES], loss_columns, COUNT_OF(loss_columns));
    table_init(&result->tables[JOBS], job_columns, COUNT_OF(job_columns));
    TRY(pool_jobs(&result->arena, study, &result->points) &&
        relate_points(&result->arena, &result->points, options, &result->strategies) && add_verdicts(result));
    for (size_t i = 0; i < result->strategies.count; i++)
        TRY(add_strategy(result, &result->strategies.items[i], result->verdicts.items[i]));
    for (size_t i = 0; i < study->jobs.count; i++) TRY(add_job(&result->tables[JOBS], &study->jobs.items[i]));
    return table_sort(&result->tables[LOSSES], "strategy workers -efficiency_lost") && add_forecasts(result) &&
           add_recommendations(result) && add_notes(result);
}

void scalability_free(Scalability *result) {
    for (size_t i = 0; i < SCALE_TABLES; i++) table_free(&result->tables[i]);
    arena_free(&result->arena);
}
