// The formats of Python profiles. Each reads a whole file's text, and adds a profile for each thread in it.
#pragma once

#include "read/python/profile_builder.h"

// A file that counts samples and does not say how often they were taken. This is py-spy's default rate.
#define ASSUMED_SAMPLE_NS 10000000
#define ASSUMED_RATE_WARNING                                                                                           \
    "counts samples but does not give their rate; times assume py-spy's default of 100 a second"

typedef struct {
    Str text;
    const char *damage; // set when only a part could be read; reads on from the file's name
    int64_t date;       // set to the start in nanoseconds since 1970, if the file gives it
} ProfileFile;

typedef struct {
    bool (*recognizes)(Str head);
    bool (*read)(ProfileBuilder *profiles, ProfileFile *file, Error *error);
} ProfileFormat;

extern const ProfileFormat pstats_format, pyinstrument_format, speedscope_format, folded_format;
