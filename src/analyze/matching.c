// The reduce across ranks: matches collectives by group, step and order, and derives waits and clock offsets.
//
// Waits need no common clock. A collective ends at nearly the same moment everywhere, so the last rank to arrive has
// the shortest one, and each other rank's excess is its wait. Those equal ends in turn give the clock offsets.
#include "analyze/collectives.h"

#include "base/clock.h"
#include "base/hash.h"

// Where hosts are not named, a smaller offset is taken for the scatter of ends on one host.
#define LEAST_OFFSET (200 * MICROSECOND)

enum { SERIES, END, DURATION };

static const Column columns[] = {
    {"series", UNIT_ID, FOLD_FIRST, "a hash of the group, step, kind and size; null for one that has no match"},

    {"end", UNIT_DURATION, FOLD_FIRST, "on the capture's own clock"},
    {"duration", UNIT_DURATION, FOLD_FIRST, "with the wait for peers"},
};

Meeting meeting_of(const Peers *peers, size_t collective) {
    return peers && collective < peers->meetings.count ? peers->meetings.items[collective]
                                                       : (Meeting){UNKNOWN, UNKNOWN, UNKNOWN};
}

// A log numbers its collectives, but does not time their ends well enough for waits or clock offsets.
static bool add_logged_arrival(const Collective *collective, Table *arrivals) {
    uint64_t series[] = {hash_bytes(collective->group.data, collective->group.length), (uint64_t)collective->sequence};
    return table_add(arrivals,
                     collective->sequence == UNKNOWN ? NO_VALUE
                                                     : integer((int64_t)(hash_bytes(series, sizeof series) >> 1)),
                     integer(0), NO_VALUE);
}

bool list_arrivals(Analysis *analysis, Table *arrivals) {
    const Capture *capture = analysis->capture;
    const Collectives *collectives = find_collectives(analysis);
    table_init(arrivals, columns, COUNT_OF(columns));
    TRY(collectives);
    for (size_t i = 0; i < collectives->count; i++) {
        const Collective *collective = &collectives->items[i];
        if (collective->logged_state.length) {
            TRY(add_logged_arrival(collective, arrivals));
            continue;
        }
        bool on_device = is_on_device(span_kind(capture, collective->row));
        // Gloo's threads can start two collectives in either order, so only like ones are told apart by their order.
        int64_t size = str_is_any(str(collective->kind), "all_reduce broadcast") ? collective->bytes : 0;
        uint64_t series[] = {hash_bytes(collective->kind, strlen(collective->kind)),
                             (uint64_t)size,
                             hash_bytes(collective->group.data, collective->group.length),
                             hash_bytes(collective->members.data, collective->members.length),
                             (uint64_t)collective->step,
                             on_device};
        bool is_between_two = str_is_any(str(collective->kind), "send recv send_recv");

        bool has_place = collective->step != UNKNOWN || analysis->loop->steps.count == 0;
        TRY(table_add(arrivals,
                      has_place && !is_between_two ? integer((int64_t)(hash_bytes(series, sizeof series) >> 1))
                                                   : NO_VALUE,

                      integer(span_end(capture, collective->row)), integer(span_duration(capture, collective->row))));
    }
    return true;
}

typedef struct {
    size_t ranks;
    int64_t shortest, last_rank;
    int64_t first_end; // on the lowest rank that attended
    size_t first_capture;
} Gathering;

typedef struct {
    Arena *arena;
    Interner keys;
    VEC(Gathering) gatherings;
} Matcher;

// Ranks that saw a different number of collectives in a series get different keys: no match is better than a wrong one.
static bool attend(Matcher *matcher, const Attendance *attendance, size_t index, int64_t number, Peers *peers) {
    const Table *arrivals = &attendance->arrivals;
    IntMap totals = {0}, seen = {0};
    for (size_t row = 0; row < arrivals->row_count; row++) {
        int64_t series = table_integer(arrivals, row, SERIES);
        TRY(int_map_put(matcher->arena, &totals, series, (int_map_get(&totals, series) + 1)));
    }
    for (size_t row = 0; row < arrivals->row_count; row++) {
        Meeting meeting = {UNKNOWN, UNKNOWN, UNKNOWN};
        int64_t series = table_integer(arrivals, row, SERIES), duration = table_integer(arrivals, row, DURATION);
        if (series != UNKNOWN) {
            uint32_t ordinal = int_map_get(&seen, series) + 1, id;

            uint64_t key[] = {(uint64_t)series, (uint64_t)number, int_map_get(&totals, series), ordinal};
            TRY(int_map_put(matcher->arena, &seen, series, ordinal) &&
                intern(matcher->arena, &matcher->keys, KEY_OF(key), &id) &&
                vec_cover(matcher->arena, &matcher->gatherings, id));
            Gathering *gathering = &matcher->gatherings.items[id];
            if (gathering->ranks++ == 0)
                *gathering = (Gathering){.ranks = 1,
                                         .shortest = INT64_MAX,
                                         .first_capture = index,
                                         .first_end = attendance->epoch + table_integer(arrivals, row, END)};
            if (duration < gathering->shortest) {
                gathering->shortest = duration;
                gathering->last_rank = attendance->rank;
            }
            meeting.id = id;
        }
        peers->meetings.items[row] = meeting;
    }
    arena_release(matcher->arena, totals.slots);
    arena_release(matcher->arena, seen.slots);
    return true;
}

static bool settle(Matcher *matcher, const Attendance *all, size_t index, Peers *all_peers) {
    const Table *arrivals = &all[index].arrivals;
    Peers *peers = &all_peers[index];
    I64Vec leads = {0};
    for (size_t row = 0; row < arrivals->row_count; row++) {
        Meeting *meeting = &peers->meetings.items[row];
        const Gathering *gathering = meeting->id == UNKNOWN ? NULL : &matcher->gatherings.items[meeting->id];
        if (!gathering || gathering->ranks < 2) {
            meeting->id = UNKNOWN;
            continue;
        }
        if (gathering->shortest == UNKNOWN) continue;
        peers->matched++;
        meeting->wait_ns = table_integer(arrivals, row, DURATION) - gathering->shortest;
        meeting->last_rank = gathering->last_rank;
        if (gathering->first_capture == index) continue;
        int64_t reference = all_peers[gathering->first_capture].clock_offset;
        int64_t lead = add_capped(all[index].epoch + table_integer(arrivals, row, END), -gathering->first_end);
        TRY(vec_push(matcher->arena, &leads, add_capped(lead, reference == UNKNOWN ? 0 : reference)));
    }
    peers->clock_offset = leads.count ? median_i64(leads.items, leads.count) : peers->matched ? 0 : UNKNOWN;
    if (leads.count && !all[index].host) {
        int64_t scatter = add_capped(leads.items[leads.count * 3 / 4], -leads.items[leads.count / 4]);
        if (llabs(peers->clock_offset) / 2 < max_i64(LEAST_OFFSET / 2, scatter)) peers->clock_offset = 0;
    }
    for (size_t other = 0; other < index && all[index].host; other++) {
        if (!all[other].host || strcmp(all[other].host, all[index].host) != 0 ||
            all_peers[other].clock_offset == UNKNOWN)
            continue;
        peers->clock_offset = all_peers[other].clock_offset;
        break;
    }
    if (peers->clock_offset != UNKNOWN && llabs(peers->clock_offset) > LONGEST_TIME) peers->clock_offset = UNKNOWN;
    arena_release(matcher->arena, leads.items);
    return true;
}

static bool match_with(Arena *arena, Matcher *matcher, const Attendance *attendance, size_t count, Peers *peers) {
    int64_t number = 0;
    for (size_t i = 0; i < count; i++) {
        number = i && attendance[i - 1].rank == attendance[i].rank ? number + 1 : 0;
        peers[i] = (Peers){.clock_offset = UNKNOWN};
        TRY(vec_resize(arena, &peers[i].meetings, attendance[i].arrivals.row_count) &&
            attend(matcher, &attendance[i], i, number, &peers[i]));
    }
    for (size_t i = 0; i < count; i++) TRY(settle(matcher, attendance, i, peers));
    return true;
}

bool match_collectives(Arena *arena, const Attendance *attendance, size_t count, Peers *peers) {
    Arena scratch = {0};
    Matcher matcher = {.arena = &scratch};
    bool done = match_with(arena, &matcher, attendance, count, peers);
    arena_free(&scratch);
    return done;
}
