#include "rules/core/findings.h"

enum { LEAST_RATIO };

// The same work takes longer on a machine that is filling up with other jobs, and then the process gets less of it.
static bool is_losing_cores(const Table *trends, int64_t rank) {
    EACH_ROW(row, trends) {
        if (row_integer(row, "rank") == rank && row_is(row, "metric", "process_cpu"))
            return row_real(row, "last") < 0.85 * row_real(row, "first");
    }
    return false;
}

static bool check(RuleContext *context) {
    const Table *trends = whole(context, "trends");
    Row steps = {trends, trends->row_count}, part = steps;
    EACH_ROW(row, trends) {
        bool drifts = row_is(row, "metric", "step") && row_real(row, "steadiness") >= 0.5 &&
                      row_real(row, "last") >= context->parameters[LEAST_RATIO] * row_real(row, "first");
        if (drifts && !(row_real(row, "per_step") <= row_real(steps, "per_step"))) steps = row;
    }
    if (!row_exists(steps)) return true;
    int64_t rank = row_integer(steps, "rank");
    EACH_ROW(row, trends) {
        bool is_cause = row_integer(row, "rank") == rank && row_is(row, "unit", "ns") && !row_is(row, "metric", "step");
        if (is_cause && !(row_real(row, "per_step") <= row_real(part, "per_step"))) part = row;
    }
    Cause why = cause_named(row_text(part, "metric"));
    const RankBudget *budget = context->ranks.items;
    while (budget < &vec_last(&context->ranks) && budget->rank != rank) budget++;
    Hotspot hotspot;
    TRY(locate(context, rank, why, false, &hotspot));
    // `first` is the level an eighth of the way in, and `last` an eighth from the end.
    double first = row_real(steps, "first"), last = row_real(steps, "last"),
           share = (last - first) * 4 / 3 / (first + last);
    Finding finding = {
        .cause = "outliers",
        .summary = text_format(context->arena, "Steps get slower as the job goes on, from %.3g to %.3g ms", first / 1e6,
                               last / 1e6),
        .action = "Look for work that grows with each step, such as a sum over a list of all earlier losses",
        .reason = text_format(context->arena,
                              "the time that rises is %s. The gain is for steps that stay as fast as the first",
                              cause_name(why)),
        .location = hotspot.location,
        .rank = context->ranks.count > 1 ? rank : UNKNOWN,
        .speedup = predict_removal(context, why, share * budget->steady_loop / budget->steady[why]),
        .is_symptom = was_warned_of(context, cause_name(why)),
        .evidence = {
            {"first_step_ns", real(first)}, {"last_step_ns", real(last)}, {"slow_cause", word(cause_name(why))}}};
    if ((why == CAUSE_COMPUTE || why == CAUSE_OPTIMIZER) && is_losing_cores(trends, rank)) {
        finding.action = "See what else runs on its cores, or what its steps wait for";
        finding.reason = "the process gets less and less CPU time";
        finding.is_symptom = true;
    }
    finding.severity = finding.is_symptom ? SEVERITY_INFO : SEVERITY_WARNING;
    return add_finding(context, finding);
}

const Rule step_drift_rule = {
    .name = "step_drift",
    .help = "steps get steadily slower",
    .view = "trends",
    .whole_views = "trends",
    .steady_views = "hotspots",
    .parameters = {{"least_ratio", 1.5, 1, 1000, "warn when the last steps take so many times as long as the first"}},
    .check = check};
