// Finds the files of a SageMaker Debugger output tree, and sorts them into ranks and hosts.
#pragma once

#include "read/reader.h"

// A Part's `variant`: what only the whole tree shows.
enum {
    TREE_FINISHED = 1,
    TREE_RUNNING = 2,
    TREE_HAS_STEPS = 4, // some rank has a Python timeline
    TREE_HAS_RANKS = 8,
    TREE_IS_FIRST = 16, // this part speaks for all, where a warning would be the same for each
};

// Adds no parts for a folder that is not such a tree, or inside one. A part's files are its companions, and its
// `first_time` is the first system file's minute.
bool find_tree_parts(Arena *arena, const char *folder, Source *source);
