#include "compat/smdebug/visit.h"

bool is_sagemaker(const Member *member) { return str_is_any(str(member->part.reader->format), "sagemaker horovod"); }

int64_t date_offset(const Run *run, const Member *member) {
    return run->origin == UNKNOWN ? 0 : add_capped(run->origin, member->shift);
}

static int64_t bound(const LibraryCall *call, const char *name, int64_t otherwise) {
    int64_t date = parse_integer(str(call_option(call, name)));
    return date == UNKNOWN ? otherwise : date;
}

static bool is_in_window(const Visit *visit) {
    const Facts *facts = &visit->member->facts;
    return date_of(visit, facts->start) < visit->window.end && date_of(visit, facts->end) >= visit->window.start;
}

bool visit_captures(LibraryCall *call, Visited which, bool (*work)(Visit *visit), void *context, Error *error) {
    if (!call->opened) return true;
    Run *run = &call->opened->job.run;
    Question whole_run;
    TRY(call_question(call, &whole_run, error));
    Interval window = {bound(call, "start", -INT64_MAX), bound(call, "end", INT64_MAX)};
    for (size_t i = 0; i < run->members.count; i++) {
        Member *member = &run->members.items[i];
        Arena arena = {0};
        Visit visit = {call, &arena, member, NULL, date_offset(run, member), window, is_sagemaker(member), context};
        if ((member->rank == UNKNOWN) != (which == VISIT_HOSTS) || member->is_adrift || !is_in_window(&visit)) continue;
        TRY(member_acquire(run, member, error));
        visit.capture = member->capture;
        bool done = work(&visit);
        member_release(member);
        arena_free(&arena);
        TRY(done);
    }
    return true;
}
