// Reads an input whole, unless it is a device, a pipe or too large.
#pragma once

#include "base/text.h"

enum { ANY_SIZE = 0 };

// The error does not name the path. After a failure, errno is ENOENT or ENOTDIR if there is no such file.
bool read_plain_file(Arena *arena, const char *path, size_t most_mib, Buffer *text, Error *error);
