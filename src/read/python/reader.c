// Python profiles: as files of their own, and as segments of a larger capture.
#include "read/reader.h"
#include "base/input_limits.h"
#include "base/io/stream.h"
#include "read/python/formats.h"
#include "read/python/segment.h"

static const ProfileFormat *format_of(Str head) {
    static const ProfileFormat *const formats[] = {&pstats_format, &speedscope_format, &pyinstrument_format,
                                                   &folded_format};
    head.length = min_size(head.length, 1 << 16);
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (formats[i]->recognizes(head)) return formats[i];
    return NULL;
}

static bool read_content(Arena *arena, Stream *stream, Str *text, Error *error) {
    Buffer content = {0};
    TRY(stream_read_rest(arena, stream, MIB(LARGEST_PYTHON_PROFILE_MIB), &content));
    *text = without_bom(buffer_str(&content));
    return content.count < MIB(LARGEST_PYTHON_PROFILE_MIB) ||
           fail(error, "it is a Python profile over " THE_LIMIT(LARGEST_PYTHON_PROFILE_MIB, "MiB"));
}

static bool read_with(ProfileBuilder *profiles, const char *path, ProfileFile *file, Error *error) {
    Stream *stream;
    TRY(stream_open(&profiles->arena, path, &stream, error));
    bool done = read_content(&profiles->arena, stream, &file->text, error);
    const char *damage = stream_damage(stream);
    stream_close(stream);
    TRY(done);
    const ProfileFormat *format = format_of(file->text);
    if (!format) return fail(error, "%s", file->text.length ? "it is not a Python profile" : "it is empty");
    if (!format->read(profiles, file, error)) {
        if (profiles->is_too_deep) return fail(error, "it has a stack deeper than " THE_LIMIT(DEEPEST_STACK, "frames"));
        return damage && fail_within(error, damage);
    }
    if (damage)
        TRY(file->damage = text_format(&profiles->arena, "cannot be read to its end (%s)%s%s", damage,
                                       file->damage ? " and " : "", file->damage ? file->damage : ""));
    Capture *capture = profiles->builder->capture;
    for (size_t i = profiles->first_weight; i < capture->profile_stacks.count; i++) {
        Profile *profile = &capture->profiles.items[capture->profile_stacks.items[i].profile];
        profile->measured = min_i64(profile->measured + capture->profile_stacks.items[i].time, LONGEST_TIME);
    }
    return true;
}

// Adds the file's profiles or none. Its damage, if any, is left in the builder's scratch.
static bool add_profiles(Builder *builder, const char *path, ProfileFile *file, Error *error) {
    Capture *capture = builder->capture;
    size_t profiles = capture->profiles.count, calls = capture->profile_calls.count;
    ProfileBuilder profile_builder = {.builder = builder, .first_weight = capture->profile_stacks.count};
    *file = (ProfileFile){.date = UNKNOWN};
    bool done = read_with(&profile_builder, path, file, error) &&
                (!file->damage || (file->damage = text_copy(&builder->scratch, str(file->damage))));
    arena_free(&profile_builder.arena);
    if (done) return true;
    capture->profiles.count = profiles;
    capture->profile_calls.count = calls;
    capture->profile_stacks.count = profile_builder.first_weight;
    return false;
}

bool add_python_profile(Builder *builder, const char *path, const Segment *segment, Error *error) {
    Capture *capture = builder->capture;
    size_t first = capture->profiles.count;
    ProfileFile file;
    TRY(add_profiles(builder, path, &file, error));
    for (size_t i = first; i < capture->profiles.count; i++) {
        Profile *profile = &capture->profiles.items[i];
        profile->time = segment->time;
        profile->step = segment->step;
        TRY(builder_string(builder, str(segment->mode), &profile->mode) &&
            builder_string(builder, str(segment->phase), &profile->phase) &&
            builder_valid_string(builder, str(segment->name), &profile->name) &&
            builder_string(builder, str(path), &profile->path) &&
            (!segment->timer || builder_string(builder, str(segment->timer), &profile->timer)));
    }
    builder_saw_time(builder, segment->time.start);
    builder_saw_time(builder, segment->time.end);
    return !file.damage || builder_warn(builder, "has a Python profile, %s, that %s", path, file.damage);
}

static bool read_alone(const Part *part, const ReadOptions *options, Builder *builder, Error *error) {
    Capture *capture = builder->capture;
    ProfileFile file;
    TRY(add_profiles(builder, part->path, &file, error));
    if (capture->profile_calls.count == 0)
        return fail(error, "it is a Python profile in which nothing was measured%s%s", file.damage ? ": it " : "",
                    file.damage ? file.damage : "");
    capture->facts.epoch = file.date;
    capture->facts.shows = SHOWS_TIME;
    builder_saw_time(builder, 0);
    for (size_t i = 0; i < capture->profiles.count; i++) {
        capture->profiles.items[i].time.end = capture->profiles.items[i].measured;
        builder_saw_time(builder, capture->profiles.items[i].measured);
    }
    progress_add(options->progress, part->size);
    return !file.damage || builder_warn(builder, "%s", file.damage);
}

static bool sniff_as(const ProfileFormat *format, Arena *arena, const Probe *probe, Source *source) {
    if (probe->is_folder || format_of(without_bom(probe->head)) != format) return true;
    return vec_push(arena, &source->parts, lone_part(probe->path));
}

#define DEFINE_READER(name)                                                                                            \
    static bool sniff_##name(Arena *arena, const Probe *probe, Source *source, Error *error) {                         \
        (void)error;                                                                                                   \
        return sniff_as(&name##_format, arena, probe, source);                                                         \
    }                                                                                                                  \
    const Reader name##_reader = {.format = #name, .cacheable = true, .sniff = sniff_##name, .read = read_alone};

DEFINE_READER(pstats)
DEFINE_READER(pyinstrument)
DEFINE_READER(speedscope)
DEFINE_READER(folded)
