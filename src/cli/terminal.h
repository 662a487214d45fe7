// The whole screen for a live view, given back however the view ends. In a pipe, it only waits.
#pragma once

#include "base/text.h"

#include <signal.h>
#include <termios.h>

typedef struct {
    bool is_screen; // stdout is a terminal that can be drawn on
    bool is_taken, has_keys;
    struct termios saved;
    sigset_t original_mask;
    int signals;
} Terminal;

// From here on, signals that end or suspend the process wait for terminal_wait.
void terminal_open(Terminal *terminal);
// If a signal asked for it, the process ends here.
void terminal_close(Terminal *terminal);

// Replaces what the screen shows. What does not fit is cut off.
void terminal_draw(Terminal *terminal, Str page);
// Goes back to the ordinary screen, where text stays, until the next drawing.
void terminal_release(Terminal *terminal);

// False when the user wants to end. Returns early when the screen has to be drawn again.
bool terminal_wait(Terminal *terminal, int64_t ns);
