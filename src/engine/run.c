#include "engine/run.h"

#include "base/clock.h"
#include "base/threads.h"
#include "engine/clocks.h"
#include "model/cache.h"

#include <inttypes.h>

#define KEPT_BYTES ((size_t)64 << 20)

static bool load(const Run *run, Member *member, Progress *progress, Error *error) {
    const Part *part = &member->part;
    CacheKey key;
    bool uses_cache = run->options.use_cache && part->reader->cacheable;
    if (uses_cache) key = cache_key(part->path, part->variant);
    if (uses_cache && cache_load(&key, &member->capture)) {
        progress_add(progress, part->size);
    } else {
        // Threads that have no file of their own share the work on the others'.
        size_t threads = run->options.threads / min_size(run->options.threads, run->found.parts.count);
        ReadOptions options = {.threads = threads,
                               .progress = progress,
                               .tails = run->options.tails,
                               .skips_tensors = run->options.skips_tensors};
        if (!read_part(part, &options, &member->capture, error)) return fail_within(error, part->path);
        if (uses_cache) cache_store(&key, &member->capture);
    }
    member->analysis = (Analysis){0};
    member->is_loaded = true;
    return true;
}

static void unload(Member *member) {
    arena_free(&member->analysis.arena);
    capture_free(&member->capture);
    member->is_loaded = false;
}

static void attach(Member *member) {
    Analysis *analysis = &member->analysis;
    analysis->capture = &member->capture;
    analysis->rank = member->rank;
    analysis->number = member->number;
    analysis->shift = member->shift;
    analysis->peers = member->peers;
    analysis->is_adrift = member->is_adrift;
}

bool run_is_overdue(const Run *run) {
    if (run->options.is_cancelled && *run->options.is_cancelled) return true;
    return run->options.deadline && monotonic_ns() > run->options.deadline;
}

bool member_acquire(const Run *run, Member *member, Error *error) {
    if (run_is_overdue(run)) return fail(error, "the query ran past its time limit");
    TRY(member->is_loaded || load(run, member, NULL, error));
    attach(member);
    member->users++;
    return true;
}

void member_release(Member *member) {
    if (--member->users == 0 && !member->stays_loaded) unload(member);
}

typedef struct {
    Arena arena;
    Member member;
    Table arrivals;
    TextVec warnings;
    const char *failure;
    Interval marked_steps; // the numbers of a trace's first step and of the one after its last
} Summary;

typedef struct {
    Run *run;
    Summary *summaries;
    atomic_size_t kept_bytes;
} Survey;

static bool summarise(Survey *survey, Summary *summary) {
    Member *member = &summary->member;
    const Capture *capture = &member->capture;
    member->facts = capture->facts;
    // Some files show their rank only by where they lie.
    if (member->facts.rank == UNKNOWN) member->facts.rank = member->part.rank;
    if (member->facts.world_size == UNKNOWN) member->facts.world_size = member->part.world_size;
    member->rank = capture->facts.is_system ? UNKNOWN : max_i64(member->facts.rank, 0);
    if (capture->facts.host) TRY(member->host = text_copy(&summary->arena, capture_text(capture, capture->facts.host)));
    for (size_t i = 0; i < capture->warnings.count; i++) {
        const char *warning = text_format(&summary->arena, "%s %s", member->part.path,
                                          capture_text(capture, capture->warnings.items[i]).data);
        TRY(warning && vec_push(&summary->arena, &summary->warnings, warning));
    }
    attach(member);
    if (survey->run->found.parts.count == 1) return true;
    TRY(list_arrivals(&member->analysis, &summary->arrivals));
    const Loop *loop = member->analysis.loop;
    if (!capture->facts.is_whole_job && str_is(str(loop->boundary), "marker"))
        summary->marked_steps = (Interval){loop->steps.items[0].number, add_capped(vec_last(&loop->steps).number, 1)};
    return true;
}

static bool survey_part(void *context, size_t index) {
    Survey *survey = context;
    Run *run = survey->run;
    Summary *summary = &survey->summaries[index];
    TRY(!run_is_overdue(run));
    Member *member = &summary->member;
    member->part = run->found.parts.items[index];
    Error error = {0};
    if (!load(run, member, run->options.progress, &error))
        return (summary->failure = text_copy(&summary->arena, str(error_text(&error)))) != NULL;
    TRY(summarise(survey, summary));
    size_t bytes = capture_bytes(&member->capture);
    // A file that is still being written would not load the same twice.
    member->stays_loaded = run->found.parts.count <= run->options.threads || member->facts.status == STATUS_RUNNING ||
                           atomic_fetch_add(&survey->kept_bytes, bytes) + bytes <= KEPT_BYTES + run->options.kept_bytes;
    if (!member->stays_loaded) unload(member);
    return true;
}

static int64_t start_since_1970(const Member *member) {
    return member->facts.start + (member->facts.epoch == UNKNOWN ? 0 : member->facts.epoch);
}

static int compare_summaries(const void *left, const void *right) {
    const Summary *a = left, *b = right;
    if (!a->failure != !b->failure) return a->failure ? 1 : -1;
    if (a->member.rank != b->member.rank) return COMPARE((uint64_t)a->member.rank, (uint64_t)b->member.rank);
    int order = COMPARE(start_since_1970(&a->member), start_since_1970(&b->member));
    return order ? order : strcmp(a->member.part.path, b->member.part.path);
}

static bool warn(Run *run, const char *text) { return text && vec_push(&run->arena, &run->warnings, text); }

// The parts of one file each report what is wrong with it.
static bool is_repeated(const Run *run, const Member *member, const char *warning) {
    for (size_t i = 0; i < run->warnings.count && member->part.variant > 0; i++)
        if (!strcmp(run->warnings.items[i], warning)) return true;
    return false;
}

static bool take_members(Run *run, Summary *summaries, Error *error) {
    size_t count = run->found.parts.count;
    qsort(summaries, count, sizeof *summaries, compare_summaries);
    if (summaries[0].failure) return fail(error, "%s", summaries[0].failure);
    TRY(vec_reserve(&run->arena, &run->members, count));
    for (Summary *summary = summaries; summary < summaries + count; summary++) {
        if (summary->failure) {
            TRY(warn(run, text_format(&run->arena, "%s; skipped", summary->failure)));
            continue;
        }
        Member *member = &run->members.items[run->members.count++];
        *member = summary->member;
        summary->member = (Member){0};
        if (member->host) TRY(member->host = text_copy(&run->arena, str(member->host)));
        member->number = member > run->members.items && member[-1].rank == member->rank ? member[-1].number + 1 : 0;
        // In containers, one job has the process id of the job before it.
        if (member->number && summary->marked_steps.end && summary->marked_steps.start < summary[-1].marked_steps.end)
            TRY(warn(run,
                     text_format(&run->arena,
                                 "%s counts its steps again after %s; if they are two jobs, read them one at a time",
                                 member->part.path, member[-1].part.path)));
        run->capture_count += member->rank != UNKNOWN;
        run->rank_count += member->rank != UNKNOWN && member->number == 0;
        for (size_t i = 0; i < summary->warnings.count; i++)
            if (!is_repeated(run, member, summary->warnings.items[i]))
                TRY(warn(run, text_copy(&run->arena, str(summary->warnings.items[i]))));
    }
    return true;
}

static bool match_ranks(Run *run, const Summary *summaries) {
    if (run->rank_count < 2) return true;
    Attendance *attendance = arena_new(&run->arena, Attendance, run->capture_count);
    Peers *peers = arena_new(&run->arena, Peers, run->capture_count);
    TRY(attendance && peers);
    for (size_t i = 0; i < run->capture_count; i++) {
        Member *member = &run->members.items[i];
        attendance[i] = (Attendance){.rank = member->rank,
                                     .epoch = member->facts.epoch == UNKNOWN ? 0 : member->facts.epoch,
                                     .host = member->host,
                                     .arrivals = summaries[i].arrivals};
        member->peers = &peers[i];
    }
    return match_collectives(&run->arena, attendance, run->capture_count, peers);
}

static bool warn_of_missing_ranks(Run *run) {
    int64_t world_size = 0, missing = 0;
    for (size_t i = 0; i < run->capture_count; i++) {
        world_size = max_i64(world_size, run->members.items[i].facts.world_size);
        missing += run->members.items[i].rank == missing;
    }
    run->lacks_ranks = world_size > (int64_t)run->rank_count;
    if (!run->lacks_ranks) return true;
    return warn(run, text_format(&run->arena,
                                 "only %zu of %" PRId64 " ranks are here (rank %" PRId64
                                 " is missing%s); waits for missing ranks count as communication",
                                 run->rank_count, world_size, missing,
                                 world_size - (int64_t)run->rank_count > 1 ? ", among others" : ""));
}

bool run_open(Run *run, const FoundRun *found, RunOptions options, Error *error) {
    *run = (Run){.found = *found, .options = options};
    size_t count = found->parts.count;
    Survey survey = {.run = run, .summaries = arena_new(&run->arena, Summary, count)};
    TRY(survey.summaries);
    for (size_t i = 0; i < count && options.progress; i++) options.progress->total += found->parts.items[i].size;
    bool done = parallel_for(options.threads, count, survey_part, &survey) &&
                take_members(run, survey.summaries, error) && match_ranks(run, survey.summaries) &&
                warn_of_missing_ranks(run) && align_clocks(run);
    for (size_t i = 0; i < count; i++) {
        unload(&survey.summaries[i].member);
        table_free(&survey.summaries[i].arrivals);
        arena_free(&survey.summaries[i].arena);
    }
    arena_release(&run->arena, survey.summaries);
    return done;
}

void run_close(Run *run) {
    for (size_t i = 0; i < run->members.count; i++) unload(&run->members.items[i]);
    arena_free(&run->arena);
    *run = (Run){0};
}
