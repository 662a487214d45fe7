// Fits a line by gradient descent, and marks its steps for stepscope.
//   cc marked_trainer.c -lstepscope-record && stepscope record -- ./a.out
#include <stdio.h>
#include <stepscope/stepscope.h>

enum { STEPS = 50, POINTS = 200000 };

int main(void) {
    double slope = 0;
    for (int step = 0; step < STEPS; step++) {
        stepscope_step_begin();
        stepscope_span_begin("gradient");
        double gradient = 0;
        for (int i = 0; i < POINTS; i++) {
            double x = (double)i / POINTS;
            gradient += (slope * x - 3 * x) * x / POINTS;
        }
        stepscope_span_end("gradient");
        slope -= gradient;
        stepscope_counter("slope", slope);
        stepscope_step_end();
    }
    printf("slope %.3f\n", slope);
    return 0;
}
