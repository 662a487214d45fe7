#include "cli/terminal.h"

#include "base/clock.h"

#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

// The alternate screen, with no cursor and no wrapping; and back.
#define TAKE_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define GIVE_SCREEN_BACK "\033[0m\033[?7h\033[?25h\033[?1049l"

void terminal_open(Terminal *terminal) {
    *terminal = (Terminal){.is_screen = isatty(STDOUT_FILENO) && !str_is(str(getenv("TERM")), "dumb")};
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH};
    sigset_t held;
    sigemptyset(&held);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction action;
        // One that is ignored, as under nohup, stays so.
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN) sigaddset(&held, numbers[i]);
    }
    terminal->signals = signalfd(-1, &held, SFD_CLOEXEC);
    sigprocmask(SIG_BLOCK, terminal->signals < 0 ? NULL : &held, &terminal->original_mask);
}

static void take(Terminal *terminal) {
    terminal->is_taken = true;
    terminal->has_keys = tcgetpgrp(STDIN_FILENO) == getpgrp() && tcgetattr(STDIN_FILENO, &terminal->saved) == 0;
    struct termios quiet = terminal->saved;
    quiet.c_lflag &= ~(tcflag_t)(ECHO | ICANON);
    quiet.c_cc[VMIN] = 1;
    if (terminal->has_keys) tcsetattr(STDIN_FILENO, TCSANOW, &quiet);
    fputs(TAKE_SCREEN, stdout);
}

void terminal_release(Terminal *terminal) {
    if (!terminal->is_taken) return;
    fputs(GIVE_SCREEN_BACK, stdout);
    fflush(stdout);
    if (terminal->has_keys) tcsetattr(STDIN_FILENO, TCSANOW, &terminal->saved);
    terminal->is_taken = terminal->has_keys = false;
}

void terminal_draw(Terminal *terminal, Str page) {
    if (!terminal->is_taken) take(terminal);
    struct winsize size;
    size_t rows = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row ? size.ws_row : 24;
    for (size_t row = 1; row <= rows; row++) {
        Str line = str_take(&page, '\n');
        printf("\033[%zuH\033[K%.*s", row, STR_ARGS(line));
    }
    fflush(stdout);
}

void terminal_close(Terminal *terminal) {
    terminal_release(terminal);
    fflush(stdout);
    if (terminal->signals >= 0) close(terminal->signals);
    sigprocmask(SIG_SETMASK, &terminal->original_mask, NULL);
}

static bool obey_signal(Terminal *terminal) {
    struct signalfd_siginfo info;
    if (read(terminal->signals, &info, sizeof info) != sizeof info || info.ssi_signo == SIGWINCH) return true;
    terminal_release(terminal);
    // Any other is held again, to take effect when the terminal is closed.
    raise(info.ssi_signo == SIGTSTP ? SIGSTOP : (int)info.ssi_signo);
    return info.ssi_signo == SIGTSTP;
}

bool terminal_wait(Terminal *terminal, int64_t ns) {
    for (int64_t deadline = monotonic_ns() + ns; ns > 0; ns = deadline - monotonic_ns()) {
        struct pollfd sources[] = {{terminal->signals, POLLIN}, {terminal->has_keys ? STDIN_FILENO : -1, POLLIN}};
        struct timespec patience = to_timespec(ns);
        ppoll(sources, COUNT_OF(sources), &patience, NULL);
        if (sources[0].revents) return obey_signal(terminal);
        char key;
        if (sources[1].revents && (read(STDIN_FILENO, &key, 1) != 1 || key == 'q')) return false;
    }
    return true;
}
