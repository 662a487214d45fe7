// Where the stepping thread is, kept so that another thread can tell without the GIL.
#pragma once

#include "log/format.h"

// Each is called for every label, begin and end that is logged.
void position_note_label(int label, int64_t phase, Str name);
void position_note_begin(int label);
void position_note_end(int label);

// Changes whenever the stepping thread begins or ends something.
unsigned position_activity(void);

typedef struct {
    int phase; // 0 when nothing is open
    char name[60];
} OpenPhase;

OpenPhase position_open_phase(void);
// As Python numbers threads.
unsigned long position_thread(void);
