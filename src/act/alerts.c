#include "act/alerts.h"

#include "act/occasion.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/io/subprocess.h"
#include "render/words.h"

#include <inttypes.h>

// A share of a few steps, or one that a single look saw, is no reason to wake anyone.
#define LASTING (3 * SECOND)
enum { FEWEST_STEPS = 10 };

// For each severity, since when the rule has fired at that or above without a break, and whether that was dealt with.
typedef struct Sighting {
    int64_t since[SEVERITY_CRITICAL + 1];
    bool is_handled[SEVERITY_CRITICAL + 1];
    const Finding *finding; // the gravest in the report under review
} Sighting;

static void tell_outcome(const Action *action, const char *rule, bool done, const Error *error) {
    Error line;
    if (done)
        error_set(&line, "action taken for %s: %s", rule, action->label);
    else
        error_set(&line, "action failed for %s: %s: %s", rule, action->label, error_text(error));
    print_message(done ? "" : "warning: ", line.message);
}

void alerts_prepare(Alerts *alerts) {
    for (size_t i = 0; i < alerts->actions->count; i++) {
        const Action *action = &alerts->actions->items[i];
        Occasion occasion = {.arena = &alerts->arena, .deadline = monotonic_ns() + alerts->action_time_ns};
        Error error = {0};
        if (!action->kind->prepare || action->kind->prepare(action, &occasion, &error)) continue;
        error_add_context(&error, action->label);
        print_message("warning: cannot prepare ", error.message);
    }
}

// Its name tells actions apart by a hash, which keeps their secrets out of the run folder.
static bool is_ours_to_take(Alerts *alerts, const Action *action, const Occasion *occasion) {
    const char *name = text_format(occasion->arena, "%s.%s-%08" PRIx64, occasion->rule, action->kind->name,
                                   stored_hash(action->target, strlen(action->target)) >> 32);
    size_t known = interner_count(&alerts->deeds);
    uint32_t id;
    return name && intern(&alerts->arena, &alerts->deeds, str(name), &id) && id == known && claim(&alerts->job, name);
}

static bool handle(Alerts *alerts, const Report *report, const Finding *finding, bool is_news) {
    bool has_action = false;
    for (size_t i = 0; i < alerts->actions->count; i++)
        has_action |= action_applies(&alerts->actions->items[i], finding);
    if (!has_action && !is_news) return true;
    Arena arena = {0};
    Occasion occasion = {.arena = &arena, .run_path = alerts->job.run_path, .is_run_folder = alerts->job.is_run_folder};
    const char *line = describe_alert(&arena, finding);
    bool is_described = line && describe_occasion(&occasion, report, finding);
    if (is_described && alerts->announce) alerts->announce(alerts->context, finding, line, is_news);
    for (size_t i = 0; i < alerts->actions->count && is_described && !ending_was_asked(); i++) {
        const Action *action = &alerts->actions->items[i];
        if (!action_applies(action, finding) || (action->kind->needs_running_job && report->status != STATUS_RUNNING) ||
            !is_ours_to_take(alerts, action, &occasion))
            continue;
        Error error = {0};
        occasion.deadline = monotonic_ns() + alerts->action_time_ns;
        tell_outcome(action, finding->rule, action->kind->take(action, &occasion, &error), &error);
    }
    arena_free(&arena);
    return is_described;
}

static bool note_findings(Alerts *alerts, const Report *report) {
    for (size_t i = 0; i < alerts->sightings.count; i++) alerts->sightings.items[i].finding = NULL;
    for (size_t i = 0; i < report->findings.count; i++) {
        const Finding *finding = &report->findings.items[i];
        if (report->status == STATUS_RUNNING && !isnan(finding->speedup.likely) && report->steps < FEWEST_STEPS)
            continue;
        uint32_t id;
        TRY(intern(&alerts->arena, &alerts->rules, str(finding->rule), &id) &&
            vec_cover(&alerts->arena, &alerts->sightings, id));
        const Finding **gravest = &alerts->sightings.items[id].finding;
        if (!*gravest || finding->severity > (*gravest)->severity) *gravest = finding;
    }
    return true;
}

bool alerts_review(Alerts *alerts, const Report *report) {
    TRY(note_findings(alerts, report));
    int64_t now = monotonic_ns();
    for (size_t i = 0; i < alerts->sightings.count; i++) {
        Sighting *sighting = &alerts->sightings.items[i];
        const Finding *finding = sighting->finding;
        for (Severity level = SEVERITY_INFO; level <= SEVERITY_CRITICAL; level++) {
            bool holds = finding && finding->severity >= level;
            if (!holds || !sighting->since[level]) sighting->since[level] = holds ? now : 0;
        }
        if (!finding || sighting->is_handled[finding->severity]) continue;
        if (report->status == STATUS_RUNNING && finding->severity < SEVERITY_CRITICAL &&
            now - sighting->since[finding->severity] < LASTING)
            continue;
        bool is_news = finding->severity >= SEVERITY_WARNING && !sighting->is_handled[SEVERITY_WARNING];
        for (Severity level = SEVERITY_INFO; level <= finding->severity; level++) sighting->is_handled[level] = true;
        TRY(handle(alerts, report, finding, is_news));
    }
    return true;
}
