// The result's tables, cut into narrow ones for people to read.
#pragma once

#include "scale/scalability.h"

typedef struct {
    const char *title, *note;
    Table table;
} Section;

enum { MOST_SECTIONS = 8 };

// Only those that have a figure. The caller frees them, even after a failure.
typedef struct {
    Arena arena;
    Section items[MOST_SECTIONS];
    size_t count;
} Sections;

bool make_sections(const Scalability *result, Sections *sections);
void sections_free(Sections *sections);
