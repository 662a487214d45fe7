// What data a run holds so far, and the times that smdebug takes from the names of its files.
#include "analyze/steps/loop.h"
#include "compat/smdebug/visit.h"
#include "read/sagemaker/names.h"

#define NO_TIMES ((Interval){INT64_MAX, -INT64_MAX})

typedef struct {
    Interval data, files;
} DataRange;

static void include(Interval *times, int64_t time) {
    *times = (Interval){min_i64(times->start, time), max_i64(times->end, time)};
}

static bool add_tree_part(Arena *arena, const Member *member, int64_t offset, DataRange *extent) {
    const TextVec *paths = &member->part.companions;
    bool has_data = paths->count == 0;
    for (size_t i = 0; i < paths->count; i++) {
        TreeFile file;
        TRY(describe_file(arena, paths->items[i], &file));
        if (file.kind == FILE_PYTHON_PROFILE) continue;
        has_data = true;
        int64_t time = file.kind == FILE_TENSORFLOW_TRACE ? file.trace_end : file.time;
        if (time != UNKNOWN) include(&extent->files, time);
    }
    if (!has_data) return true;
    include(&extent->data, add_capped(member->facts.start, offset));
    include(&extent->data, add_capped(member->facts.end, offset));
    return true;
}

// A recording has its first events long before it has a step, which is what a notebook waits for.
static bool add_capture(Run *run, Member *member, DataRange *extent, Error *error) {
    TRY(member_acquire(run, member, error));
    const Facts *facts = &member->capture->facts;
    const Loop *loop = facts->is_system ? NULL : find_loop(&member->analysis);
    bool has_data = facts->is_system ? member->capture->readings.count > 0
                                     : loop && (loop->steps.count ||
                                                (!shows(facts, SHOWS_WHOLE_JOB) && span_count(member->capture)));
    member_release(member);
    if (has_data) {
        include(&extent->data, add_capped(member->facts.start, date_offset(run, member)));
        include(&extent->data, add_capped(member->facts.end, date_offset(run, member)));
    }
    return member->facts.is_system || loop;
}

static Interval or_else(Interval times, Interval otherwise) { return times.start <= times.end ? times : otherwise; }

LIBRARY_CALL(smdebug_about) {
    static const Column columns[] = {
        {"origin_ns", UNIT_TIME},
        {"has_ended", UNIT_FLAG},
        {"system_start_ns", UNIT_TIME},
        {"system_end_ns", UNIT_TIME},
        {"first_system_file_ns", UNIT_TIME},
        {"last_system_file_ns", UNIT_TIME},
        {"framework_start_ns", UNIT_TIME},
        {"framework_end_ns", UNIT_TIME},
        {"first_framework_file_ns", UNIT_TIME},
        {"last_framework_file_ns", UNIT_TIME},
    };
    Run *run = &call->opened->job.run;
    Question whole_run;
    TRY(call_question(call, &whole_run, error));
    DataRange extents[] = {{NO_TIMES, NO_TIMES}, {NO_TIMES, NO_TIMES}};
    Status status = STATUS_UNKNOWN;
    for (size_t i = 0; i < run->members.count; i++) {
        Member *member = &run->members.items[i];
        DataRange *extent = &extents[member->rank != UNKNOWN];
        if (member->facts.status > status) status = member->facts.status;
        if (member->is_adrift) continue;
        TRY(is_sagemaker(member) ? add_tree_part(call_arena(call), member, date_offset(run, member), extent)
                                 : add_capture(run, member, extent, error));
    }
    Value row[COUNT_OF(columns)] = {integer(run->origin == UNKNOWN ? 0 : run->origin),
                                    integer(status != STATUS_UNKNOWN && status != STATUS_RUNNING)};
    for (size_t i = 0, at = 2; i < COUNT_OF(extents); i++) {
        Interval data = or_else(extents[i].data, (Interval){0, 0}), files = or_else(extents[i].files, data);
        row[at++] = integer(data.start);
        row[at++] = integer(data.end);
        row[at++] = integer(files.start);
        row[at++] = integer(files.end);
    }
    table_init(&call->table, columns, COUNT_OF(columns));
    return table_add_row(&call->table, row, COUNT_OF(row));
}
