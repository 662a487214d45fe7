// Dumps of PyTorch's flight recorder, as JSON: the last collectives that one rank called. Only its name says which.
#include "read/reader.h"
#include "base/files.h"
#include "base/input_limits.h"
#include "base/io/stream.h"
#include "base/json/tokens.h"
#include "read/flight_recorder/entries.h"
#include "read/rank_names.h"

#include <inttypes.h>

#define DUMP_KEYS "comm_lib_version entries nccl_comm_state nccl_version pg_config pg_status version"

typedef struct {
    Str entries, groups; // the first is unclosed in a dump that was cut short there
    const char *damage;  // of its stream
    bool is_whole;
} Dump;

static Str without_mark(Str text) { return str_trim(without_bom(text)); }

// From the value of the first member of that name, at any depth, to the end of the text.
static Str value_after(Str text, const char *quoted_key) {
    const char *key = str_find(text, quoted_key);
    Str rest = key ? str_between(key, text.data + text.length) : STR("");
    str_take(&rest, ':');
    return str_trim(rest);
}

static bool read_dump(Arena *arena, const char *path, Dump *dump, Error *error) {
    Stream *stream;
    Buffer content = {0};
    TRY(stream_open(arena, path, &stream, error));
    bool done = stream_read_rest(arena, stream, MIB(LARGEST_FLIGHT_DUMP_MIB), &content);
    const char *damage = content.count < MIB(LARGEST_FLIGHT_DUMP_MIB)
                             ? stream_damage(stream)
                             : "it is over " THE_LIMIT(LARGEST_FLIGHT_DUMP_MIB, "MiB");
    stream_close(stream);
    Str text = without_mark(buffer_str(&content));
    *dump = (Dump){.entries = value_after(text, "\"entries\""),
                   .groups = json_member(text, "pg_config"),
                   .damage = damage,
                   .is_whole = !damage && json_value_length(text)};
    return done;
}

// A dump with no entries still describes its groups. Other programs have a "pg_config" too, for PostgreSQL.
static bool has_dump_keys(Str head) {
    return (str_has(head, "profiling_name") && str_has_any(head, "entries pg_id seq_id")) ||
           (str_has(head, "pg_config") && str_has_any(head, "pg_status ranks entries"));
}

static bool looks_like_dump(Str head) {
    head = without_mark(head);
    if (!str_starts(head, "{") || str_has(head, "\"traceEvents\"")) return false;
    Str rest = head;
    str_take(&rest, '"');
    return str_is_any(str_take(&rest, '"'), DUMP_KEYS) && has_dump_keys(head);
}

// Ranks in folders of their own are joined as any distributed job's are, which takes the world size.
static bool find_rank_by_folder(Part *part, Error *error) {
    part->rank = rank_in_name(path_name(path_folder(str(part->path))));
    if (part->rank == UNKNOWN) return true;
    Arena scratch = {0};
    Dump dump;
    bool done = read_dump(&scratch, part->path, &dump, error);
    if (done) part->world_size = world_size_of(dump.groups);
    arena_free(&scratch);
    return done;
}

static bool sniff(Arena *arena, const Probe *probe, Source *source, Error *error) {
    Str head = probe->head;
    if (!looks_like_dump(head)) return true;
    Str name = path_name(str(probe->path)), time = value_after(head, "\"time_created_ns\"");
    // A second dump of a rank repeats the first one's entries, so it must not pass for a second capture.
    Part part = lone_part(probe->path);
    part.rank = rank_in_name(name);
    part.first_time = parse_integer((Str){time.data, json_value_length(time)});
    if (part.first_time < 0) part.first_time = UNKNOWN;
    if (part.rank == UNKNOWN) part.rank = number_ending_name(name);
    if (part.rank == UNKNOWN) TRY(find_rank_by_folder(&part, error));
    return vec_push(arena, &source->parts, part);
}

static bool read_entries(const Part *part, const Dump *dump, Builder *builder, Error *error) {
    size_t whole = 0, broken = 0;
    Str entry;
    for (JsonCursor cursor = json_enter(dump->entries); json_next_item(&cursor, &entry);)
        ++*(is_whole_entry(entry) ? &whole : &broken);
    EntryReader reader = {.builder = builder,
                          .groups = part->rank == UNKNOWN ? STR("") : dump->groups,
                          .is_partial = broken || !dump->is_whole};
    if (whole == 0 && reader.is_partial)
        return fail(error, "it is a flight recorder dump with no complete entry%s",
                    broken ? "; PyTorch 2.4 or later writes what is needed" : "");
    TRY(builder_track(builder, STR("c10d"), STR("collectives"), &reader.track));
    for (JsonCursor cursor = json_enter(dump->entries); json_next_item(&cursor, &entry);)
        if (is_whole_entry(entry)) TRY(add_entry(&reader, entry));
    if (whole) builder->capture->facts.epoch = 0;
    if (whole == 0) return builder_note(builder, "lists no collectives: the rank called none, or the recorder was off");
    return !reader.is_partial || builder_warn(builder,
                                              "is %s; %zu entries kept. A collective that is missing from this dump is "
                                              "not taken as the cause of a hang",
                                              dump->is_whole ? "damaged" : "cut short", whole);
}

static bool read_rank(const Part *part, const ReadOptions *options, Builder *builder, Error *error) {
    Dump dump;
    TRY(read_dump(&builder->scratch, part->path, &dump, error));
    progress_add(options->progress, part->size);
    if (dump.damage) TRY(builder_warn(builder, "cannot be read to its end (%s)", dump.damage));
    int64_t world_size = world_size_of(dump.groups);
    if (world_size != UNKNOWN && part->rank >= world_size)
        return fail(error,
                    "its name gives rank %" PRId64 ", but its job had %" PRId64 " ranks; name it as in trace_0.json",
                    part->rank, world_size);
    if (part->rank == UNKNOWN)
        TRY(builder_note(builder, "has no rank in its name, so it is shown alone, as rank 0. Name each dump by its "
                                  "rank, as in trace_3.json"));
    else
        builder->capture->facts.world_size = world_size;
    return read_entries(part, &dump, builder, error) || (dump.damage && fail_within(error, dump.damage));
}

const Reader flight_recorder_reader = {
    .format = "flight_recorder", .cacheable = true, .sniff = sniff, .read = read_rank};
