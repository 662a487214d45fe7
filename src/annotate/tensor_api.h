// What the agent calls to save tensors. Private: it changes together with the agent's tensors/native_api.py.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SUMMARY_BINS = 32, HISTOGRAM_SAMPLE = 1 << 16 };

// From `min` on, of the finite elements. Beyond HISTOGRAM_SAMPLE elements, the bins count an even sample of them.
typedef struct {
    double finite, nans, zeros, min, max, mean, variance, l1;
    double bins[SUMMARY_BINS];
} TensorSummary;

// Of floats or doubles in the host's memory, as `size` says.
void stepscope_private_summarize(const void *elements, size_t count, size_t size, TensorSummary *summary);

// Writes a SageMaker Debugger trial and TensorBoard's files. Calls only copy to memory, and come from one thread at a
// time; a thread of its own does the checksums and the I/O. What cannot be written is left out, with one warning.
typedef struct TensorFiles TensorFiles;

typedef struct {
    int64_t number, mode, mode_step, wall_ns; // modes count from 1: train, eval, predict, global
} TensorStep;

// `run_folder` is the recording whose limit applies. It and `board_folder` may be NULL.
TensorFiles *stepscope_private_open_tensor_files(const char *trial_folder, const char *board_folder, const char *worker,
                                                 const char *run_folder, int64_t workers);
void stepscope_private_close_tensor_files(TensorFiles *files);

// `dtype` is TensorFlow's number. With `elements` NULL, only the shape is saved.
void stepscope_private_add_raw_tensor(TensorFiles *files, const TensorStep *step, const char *name, int dtype,
                                      const int64_t *shape, size_t rank, const void *elements, size_t size);
// Hands over what was added since the last call.
void stepscope_private_end_raw_step(TensorFiles *files, const TensorStep *step);
// `path` is within the trial.
void stepscope_private_add_trial_file(TensorFiles *files, const char *path, const char *text);

void stepscope_private_add_board_scalar(TensorFiles *files, const TensorStep *step, const char *tag, double value);
void stepscope_private_add_board_histogram(TensorFiles *files, const TensorStep *step, const char *tag,
                                           const TensorSummary *summary);
