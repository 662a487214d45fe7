// Gets the Python stack of every thread, as the text that faulthandler writes.
#pragma once

#include "base/text.h"

void thread_stacks_open(void);
void thread_stacks_close(void);

// Appends the stacks, or nothing if there is no way to get them. It may wait a second for the GIL.
bool take_thread_stacks(Arena *arena, Buffer *text, bool *is_gil_held);
