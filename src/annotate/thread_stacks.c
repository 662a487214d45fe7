// A thread of the agent's is asked first. Only if it cannot get the GIL does faulthandler's signal handler run, since
// that reads other threads' frames with no lock: safe while a native call holds the GIL, but not while Python runs.
#include "annotate/thread_stacks.h"

#include "annotate/control_api.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/io/own_file.h"
#include "base/threads.h"

#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define GIL_PATIENCE SECOND

enum { DUMPER_STACK_SIZE = 256 << 10 };

static struct {
    Alarm wanted, given;
    char *_Atomic text; // from the agent's thread; whoever takes it out frees it
    int signal_number;
    OwnFile file;
    void (*handler)(int);
} stacks;

void thread_stacks_open(void) {
    alarm_init(&stacks.wanted);
    alarm_init(&stacks.given);
}

void thread_stacks_close(void) {
    alarm_stop(&stacks.wanted);
    alarm_stop(&stacks.given);
}

bool stepscope_private_await_stacks_wanted(void) { return alarm_sleep_until(&stacks.wanted, INT64_MAX); }

void stepscope_private_give_stacks(const char *text) {
    free(atomic_exchange(&stacks.text, strdup(text)));
    alarm_wake(&stacks.given);
}

static void (*handler_of(int signal_number))(int) {
    struct sigaction action;
    return sigaction(signal_number, NULL, &action) == 0 ? action.sa_handler : SIG_ERR;
}

// Below those that the stack sampler takes, and above those that programs usually do.
int stepscope_private_free_signal(void) {
    for (int number = SIGRTMIN + 8; number > SIGRTMIN + 4; number--)
        if (handler_of(number) == SIG_DFL) return number;
    return 0;
}

void stepscope_private_set_dump_signal(int signal_number, int fd) {
    stacks.handler = handler_of(signal_number);
    stacks.file = own_file(fd);
    stacks.signal_number = signal_number;
}

bool stepscope_private_owns_dump_signal(void) {
    return stacks.signal_number && stacks.handler != SIG_DFL && handler_of(stacks.signal_number) == stacks.handler;
}

static void end_dumper(int signal_number) { _exit(signal_number); }

static int run_dumper(void *context) {
    (void)context;
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    sigset_t caught;
    sigemptyset(&caught);
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        sigaction(faults[i], &(struct sigaction){.sa_handler = end_dumper}, NULL);
        sigaddset(&caught, faults[i]);
    }
    sigprocmask(SIG_UNBLOCK, &caught, NULL);
    stacks.handler(stacks.signal_number);
    return 0;
}

// The GIL can be given up at any moment, and the handler may then follow a frame that is gone. So it is called in a
// process that shares the job's memory but not its fate. With no exit signal, the job's wait() never sees that process.
static bool dump_without_gil(Arena *arena, Buffer *text) {
    int fd = stepscope_private_owns_dump_signal() ? own_descriptor(stacks.file) : -1;
    if (fd < 0 || ftruncate(fd, 0) || lseek(fd, 0, SEEK_SET)) return true;
    char *stack = arena_new(arena, char, DUMPER_STACK_SIZE);
    TRY(stack);
    pid_t dumper = clone(run_dumper, stack + DUMPER_STACK_SIZE, CLONE_VM | CLONE_VFORK | CLONE_FILES, NULL);
    if (dumper > 0) waitpid(dumper, NULL, (int)__WCLONE);
    Buffer dump = {0};
    return read_descriptor(arena, fd, &dump) && buffer_add(arena, text, buffer_str(&dump));
}

bool take_thread_stacks(Arena *arena, Buffer *text, bool *is_gil_held) {
    free(atomic_exchange(&stacks.text, NULL)); // one that came too late
    alarm_wake(&stacks.wanted);
    char *given = NULL;
    // Counted in short waits, so that a process that was suspended meanwhile does not seem to hold the GIL.
    for (int64_t waited = 0; !given && waited < GIL_PATIENCE; waited += GIL_PATIENCE / 10) {
        TRY(alarm_sleep_until(&stacks.given, monotonic_ns() + GIL_PATIENCE / 10));
        given = atomic_exchange(&stacks.text, NULL);
    }
    *is_gil_held = !given;
    bool done = given ? buffer_add(arena, text, str(given)) : dump_without_gil(arena, text);
    free(given);
    return done;
}
