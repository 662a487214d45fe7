#include "engine/run/clocks.h"

#include "base/clock.h"

#define HOUR (3600 * SECOND)
// Every time zone is a multiple of this from UTC.
#define ZONE_STEP (HOUR / 4)
// A log that is sampled slowly can miss a short trace by this much, and still be of the same job.
#define NEAR_MISS (60 * SECOND)
// Less is the error of reading two clocks in turn.
#define LEAST_JUMP (100 * MILLISECOND)

static bool is_blank(const Member *member) {
    return member->facts.epoch == UNKNOWN && member->facts.start == 0 && member->facts.end == 0;
}

static bool ran_beside(const Member *process, const Member *host) {
    const Facts *a = &process->facts, *b = &host->facts;
    return a->start <= b->end && b->start <= a->end && shows(a, SHOWS_WHOLE_JOB) && shows(b, SHOWS_WHOLE_JOB) &&
           a->epoch > 0 && b->epoch > 0 && process->host && str_is(str(host->host), process->host);
}

// A host that was rebooted has two logs, whose monotonic times may overlap; the nearest date is then the right one.
void undo_clock_jumps(Run *run) {
    Member *hosts = run->members.items + run->capture_count, *end = run->members.items + run->members.count;
    for (Member *process = run->members.items; process < hosts; process++) {
        int64_t jump = INT64_MAX;
        for (const Member *host = hosts; host < end; host++)
            if (ran_beside(process, host) && llabs(process->facts.epoch - host->facts.epoch) < llabs(jump))
                jump = process->facts.epoch - host->facts.epoch;
        if (jump != INT64_MAX && llabs(jump) > LEAST_JUMP) process->facts.epoch -= jump;
    }
}

// Aligns the members that were recorded on `clock`, and gives the time that they cover since 1970: none if undated.
static Interval align(Run *run, Clock clock) {
    Interval covered = {INT64_MAX, -INT64_MAX};
    Member *first = run->members.items, *end = first + run->members.count;
    bool all_dated = true;
    for (const Member *member = first; member < end; member++)
        all_dated &= member->facts.clock != clock || is_blank(member) || member->facts.epoch != UNKNOWN;
    for (Member *member = first; member < end; member++) {
        if (member->facts.clock != clock || is_blank(member)) continue;
        int64_t offset = member->peers && member->peers->clock_offset != UNKNOWN ? member->peers->clock_offset : 0;
        // Clocks with no date have nothing in common but that each starts with its capture.
        member->shift = all_dated ? member->facts.epoch - offset : -member->facts.start;
        covered = (Interval){min_i64(covered.start, member->facts.start + member->shift),
                             max_i64(covered.end, member->facts.end + member->shift)};
    }
    for (Member *member = first; member < end; member++)
        if (member->facts.clock == clock && !is_blank(member)) member->shift -= covered.start;
    return all_dated && covered.start <= covered.end ? covered : (Interval){UNKNOWN, UNKNOWN};
}

static int64_t own_zone(int64_t time) {
    struct tm local;
    tzset();
    return localtime_r(&(time_t){time / SECOND}, &local) ? local.tm_gmtoff * SECOND : 0;
}

// How far ahead of UTC a log's local time is, given that it was written during `job`; UNKNOWN if it cannot have been.
// Of several zones that fit, this machine's comes first, then whole hours, then the one that centres the job.
static int64_t find_zone(Interval log, Interval job, size_t *fitting) {
    int64_t best = UNKNOWN, least_doubt = INT64_MAX, own = own_zone(job.start);
    *fitting = 0;
    for (int64_t zone = -12 * HOUR; zone <= 14 * HOUR; zone += ZONE_STEP) {
        Interval utc = {log.start - zone, log.end - zone};
        if (utc.start - NEAR_MISS > job.end || utc.end + NEAR_MISS < job.start) continue;
        ++*fitting;
        int64_t off_centre = llabs((utc.start - job.start) / 2 + (utc.end - job.end) / 2);
        int64_t doubt = zone == own ? -1 : add_capped(off_centre / 2, zone % HOUR ? LATEST_TIME : 0);
        if (doubt >= least_doubt) continue;
        least_doubt = doubt;
        best = zone;
    }
    return best;
}

static bool fit_local_time(Run *run, Member *member, Interval job) {
    size_t fitting = 0;
    Interval log = {member->facts.start, member->facts.end};
    int64_t zone = job.start == UNKNOWN || member->facts.epoch == UNKNOWN ? UNKNOWN : find_zone(log, job, &fitting);
    member->is_adrift = zone == UNKNOWN;
    if (member->is_adrift)
        return run_warn(run, text_format(&run->arena, "%s %s, so its samples have no times, steps or phases",
                                         member->part.path,
                                         member->facts.epoch == UNKNOWN ? "has times of day but no date"
                                         : job.start == UNKNOWN         ? "lies beside a trace that has no date"
                                                                : "was not written during the run, in any time zone"));
    member->shift = -zone - job.start;
    int minutes = (int)(llabs(zone) / (60 * SECOND));
    return fitting == 1 ||
           run_warn(run,
                    text_format(&run->arena,
                                "%s has local times that fit several time zones; taken as UTC%c%02d:%02d. If that is "
                                "wrong, set TZ to the zone in which it was written",
                                member->part.path, zone < 0 ? '-' : '+', minutes / 60, minutes % 60));
}

bool align_clocks(Run *run) {
    Interval job = align(run, CLOCK_OWN);
    run->origin = job.start;
    bool is_all_aside = true;
    for (size_t i = 0; i < run->members.count; i++) is_all_aside &= run->members.items[i].facts.clock != CLOCK_OWN;
    if (is_all_aside) align(run, CLOCK_LOCAL);
    for (Member *member = run->members.items; member < run->members.items + run->members.count; member++) {
        member->is_adrift = member->facts.clock == CLOCK_NONE;
        if (member->facts.clock == CLOCK_LOCAL && !is_all_aside) TRY(fit_local_time(run, member, job));
        if (member->is_adrift) member->shift = -member->facts.start;
    }
    return true;
}
