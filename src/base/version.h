// Both are defined in a file that the build writes.
#pragma once

extern const char stepscope_version[];
// Changes whenever any source file does.
extern const char stepscope_build[];
