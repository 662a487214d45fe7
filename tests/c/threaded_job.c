// A job that marks from several threads at once, for so many steps. It prints how many it took.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <stepscope/stepscope.h>
#include <unistd.h>

enum { HELPERS = 3 };

static void *help(void *steps) {
    for (long step = 0; step < *(const long *)steps; step++) {
        char name[32];
        snprintf(name, sizeof name, "help %ld", step % 50);
        stepscope_span_begin(name);
        stepscope_counter("queue", (double)step);
        usleep(500);
        stepscope_span_end(name);
    }
    return NULL;
}

int main(int count, char **words) {
    long steps = count > 1 ? strtol(words[1], NULL, 10) : 0;
    pthread_t helpers[HELPERS];
    int started = 0;
    while (started < HELPERS && pthread_create(&helpers[started], NULL, help, &steps) == 0) started++;
    for (long step = 0; step < steps; step++) {
        stepscope_step_begin();
        usleep(500);
        stepscope_step_end();
    }
    while (started--) pthread_join(helpers[started], NULL);
    printf("%ld steps\n", steps);
    return 0;
}
