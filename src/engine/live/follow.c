#include "engine/live/follow.h"

#include "base/clock.h"
#include "base/files.h"
#include "engine/discover/remote.h"
#include "engine/live/horizon.h"

#include <unistd.h>

// A source may be taken for running because its files are fresh, which changes with no write.
#define SEARCH_PERIOD (60 * SECOND)
// A folder in which nothing can be read is given up when it has been still for this long.
#define SETTLING_TIME (120 * SECOND)

// Asking S3 costs a Python and a listing, so it is followed by a rest so many times as long.
enum { MIRROR_REST_FACTOR = 3 };

static bool fetch_news(Follower *follower, bool *is_fresh, Error *error) {
    int64_t began = monotonic_ns();
    if (!(*is_fresh = began >= follower->mirror_due)) return true;
    Arena arena = {0};
    Mirror mirror = {.uri = follower->path, .is_quiet = follower->local_path != NULL};
    follower->outage = (Error){0};
    *is_fresh = refresh_mirror(&arena, &mirror, &(TextVec){0}, &follower->outage);
    if (*is_fresh && !follower->local_path) follower->local_path = text_copy(&follower->mirror_arena, str(mirror.path));
    arena_free(&arena);
    follower->mirror_due = began + (1 + (*is_fresh ? MIRROR_REST_FACTOR : 1)) * (monotonic_ns() - began);
    return follower->local_path || fail(error, "%s", error_text(&follower->outage));
}

static bool search(Follower *follower, Error *error) {
    arena_free(&follower->search_arena);
    follower->searched_at = monotonic_ns();
    TextVec paths = {&follower->local_path, 1, 0};
    if (find_runs(&follower->search_arena, &paths, follower->run_name, &follower->found, error)) return true;
    follower->found = (Found){0};
    return false;
}

static bool choose_parts(Follower *follower, FoundRun *chosen) {
    const FoundRun *found = &follower->found.runs.items[0];
    Arena *arena = &follower->parts_arena;
    arena_free(arena);
    *chosen = (FoundRun){.name = found->name, .path = found->path};
    for (const Part *part = found->parts.items; part < found->parts.items + found->parts.count; part++) {
        if (log_tail_is_spent(follower->tails, part->path)) continue;
        Part copy = *part;
        copy.companions = (TextVec){0};
        for (size_t i = 0; i < part->companions.count; i++)
            if (!log_tail_is_spent(follower->tails, part->companions.items[i]))
                TRY(vec_push(arena, &copy.companions, part->companions.items[i]));
        TRY(vec_push(arena, &chosen->parts, copy));
    }
    return true;
}

static bool is_running(const Run *run) {
    for (size_t i = 0; i < run->members.count; i++)
        if (run->members.items[i].facts.status == STATUS_RUNNING) return true;
    return false;
}

static bool reopen(Follower *follower, Error *error) {
    Run *run = &follower->run;
    RunOptions options = follower->options;
    FoundRun chosen;
    options.tails = follower->tails;
    log_tails_expire(follower->tails);
    follower->is_run_folder = is_run_folder(&follower->found.runs.items[0].parts.items[0]);
    TRY(choose_parts(follower, &chosen) && (chosen.parts.count == 0 || run_open(run, &chosen, options, error)));
    bool is_cut_down = follower->is_run_folder || chosen.parts.count < follower->found.runs.items[0].parts.count;
    if (!is_running(run) && is_cut_down && !follower->skips_ending) {
        run_close(run);
        TRY(search(follower, error) && run_open(run, &follower->found.runs.items[0], follower->options, error));
        follower->is_recent_only &= is_running(run);
    }
    follower->state = is_running(run) ? FOLLOW_RUNNING : FOLLOW_ENDED;
    if (!follower->is_recent_only) follower->origin = run->origin;
    return true;
}

static bool is_worth_waiting_for(const Follower *follower, bool was_running) {
    if (access(follower->local_path, F_OK) != 0 || (is_s3_uri(follower->path) && follower->fingerprint.files == 0))
        return !was_running;
    return is_folder(follower->local_path) &&
           (follower->fingerprint.files == 0 || wall_ns() - follower->fingerprint.newest < SETTLING_TIME);
}

bool follower_refresh(Follower *follower, Error *error) {
    TRY(follower->tails || (follower->tails = log_tails_new()));
    bool is_fresh = true;
    if (is_s3_uri(follower->path))
        TRY(fetch_news(follower, &is_fresh, error));
    else
        follower->local_path = follower->path;
    if (!is_fresh) return true;
    Fingerprint before = follower->fingerprint;
    follower->fingerprint = fingerprint_of(follower->local_path);
    bool was_running = follower->state == FOLLOW_RUNNING;
    bool must_search = follower->state == FOLLOW_WAITING || follower->fingerprint.hash != before.hash ||
                       monotonic_ns() - follower->searched_at > SEARCH_PERIOD;
    if (!must_search && !(was_running && follower->is_run_folder)) return true;
    if (was_running && follower->is_run_folder)
        TRY(close_and_forget(&follower->run, follower->tails, &follower->is_recent_only));
    run_close(&follower->run);
    follower->state = FOLLOW_WAITING;
    follower->awaited = (Error){0};
    bool is_found = !must_search || search(follower, &follower->awaited);
    if (follower->found.runs.count > 1)
        return fail(error, "%s holds %zu runs, such as '%s'; choose one with --run NAME", follower->path,
                    follower->found.runs.count, follower->found.runs.items[0].name);
    if (is_found && reopen(follower, &follower->awaited)) return true;
    run_close(&follower->run);
    return is_worth_waiting_for(follower, was_running) || fail(error, "%s", error_text(&follower->awaited));
}

void follower_close(Follower *follower) {
    run_close(&follower->run);
    log_tails_free(follower->tails);
    arena_free(&follower->search_arena);
    arena_free(&follower->parts_arena);
    arena_free(&follower->mirror_arena);
    *follower = (Follower){0};
}

// Start-up is most of any job that has only just begun.
static bool is_premature(const Finding *finding) { return finding->speedup.is_of_job; }

bool follower_report(Follower *follower, const Question *question, const Rulebook *rulebook, Report *report,
                     Error *error) {
    TRY(judge_run(&follower->run, question, rulebook, report, error));
    if (follower->state != FOLLOW_RUNNING) return true;
    size_t kept = 0;
    for (size_t i = 0; i < report->findings.count; i++)
        if (!is_premature(&report->findings.items[i])) report->findings.items[kept++] = report->findings.items[i];
    report->findings.count = kept;
    if (follower->is_recent_only) report->initialization_ns = UNKNOWN;
    return true;
}
