// Lays out a trial as SageMaker Debugger does, and a folder for each mode as TensorBoard expects.
#include "annotate/tensor_api.h"
#include "annotate/tensor_disk.h"
#include "annotate/tfevents.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/json/writer.h"

#include <inttypes.h>
#include <pthread.h>
#include <unistd.h>

enum { MODES = 4, STEPS_IN_AN_INDEX_FOLDER = 1000, MOST_BOARD_BYTES = 64 << 20 };

static const char *const mode_names[MODES] = {"TRAIN", "EVAL", "PREDICT", "GLOBAL"};
static const char *const mode_folders[MODES] = {"train", "eval", "predict", "global"};

struct TensorFiles {
    Arena arena;
    const char *trial_folder, *board_folder, *worker;
    TensorDisk *disk;

    PendingWrite *step;  // whose raw tensors are being added
    Json places, shapes; // the items of the two lists of its index

    pthread_mutex_t board_lock;
    PendingWrite *boards[MODES]; // events that the disk's thread has yet to collect
    const char *board_paths[MODES];
};

static size_t mode_of(const TensorStep *step) { return (size_t)(step->mode - 1) % MODES; }

static void collect_boards(void *context) {
    TensorFiles *files = context;
    for (size_t mode = 0; mode < MODES; mode++) {
        pthread_mutex_lock(&files->board_lock);
        PendingWrite *pending = files->boards[mode];
        files->boards[mode] = NULL;
        pthread_mutex_unlock(&files->board_lock);
        if (pending) tensor_disk_send(files->disk, pending);
    }
}

static void clear_index(TensorFiles *files) {
    arena_free(&files->places.arena);
    arena_free(&files->shapes.arena);
    files->places = files->shapes = readable_json(0);
}

static void free_files(TensorFiles *files) {
    clear_index(files);
    pending_write_free(files->step);
    arena_free(&files->arena);
    free(files);
}

TensorFiles *stepscope_private_open_tensor_files(const char *trial_folder, const char *board_folder, const char *worker,
                                                 const char *run_folder, int64_t workers) {
    TensorFiles *files = malloc(sizeof *files);
    if (!files) return NULL;
    *files =
        (TensorFiles){.places = readable_json(0), .shapes = readable_json(0), .board_lock = PTHREAD_MUTEX_INITIALIZER};
    if ((files->trial_folder = text_copy(&files->arena, str(trial_folder))) &&
        (files->worker = text_copy(&files->arena, str(worker))) &&
        (!board_folder || (files->board_folder = text_copy(&files->arena, str(board_folder)))) &&
        (files->disk = tensor_disk_open(run_folder, workers, collect_boards, files)))
        return files;
    free_files(files);
    return NULL;
}

void stepscope_private_close_tensor_files(TensorFiles *files) {
    if (tensor_disk_close(files->disk)) free_files(files);
}

static void index_shape(Json *list, const OutgoingTensor *tensor) {
    json_open(list, NULL, '{');
    json_put_text(list, "tensorname", tensor->name);
    json_put_text(list, "originalname", tensor->name);
    json_open(list, "shape", '[');
    for (size_t i = 0; i < tensor->rank; i++) json_put_integer(list, NULL, tensor->shape[i]);
    json_close(list, ']');
    json_close(list, '}');
}

static void add_record(PendingWrite *pending, Json *list, const TensorStep *step, const OutgoingTensor *tensor) {
    size_t start = pending->events.count;
    if (!add_tensor_event(&pending->arena, &pending->events, step, tensor)) return;
    json_open(list, NULL, '{');
    json_put_text(list, "tensorname", tensor->name);
    json_put_integer(list, "start_idx", (int64_t)start);
    json_put_integer(list, "length", (int64_t)(pending->events.count - start));
    json_close(list, '}');
}

void stepscope_private_add_raw_tensor(TensorFiles *files, const TensorStep *step, const char *name, int dtype,
                                      const int64_t *shape, size_t rank, const void *elements, size_t size) {
    if (!files->step && !(files->step = pending_write_new())) return;
    OutgoingTensor tensor = {str(name), dtype, shape, rank, {elements, size}};
    if (elements)
        add_record(files->step, &files->places, step, &tensor);
    else
        index_shape(&files->shapes, &tensor);
}

static bool write_index(TensorFiles *files, PendingWrite *pending, const TensorStep *step, const char *events) {
    Json json = readable_json(0);
    json_open(&json, NULL, '{');
    json_open(&json, "meta", '{');
    json_put_text(&json, "mode", str(mode_names[mode_of(step)]));
    json_put_integer(&json, "mode_step", step->mode_step);
    json_put_text(&json, "event_file_name", str(events));
    json_close(&json, '}');
    json_list(&json, "tensor_payload", &files->places);
    json_list(&json, "shape_payload", &files->shapes);
    json_close(&json, '}');
    bool done = !json.failed && buffer_add(&pending->arena, &pending->text, buffer_str(&json.text));
    arena_free(&json.arena);
    return done;
}

static bool address_step(TensorFiles *files, PendingWrite *pending, const TensorStep *step) {
    Arena *arena = &pending->arena;
    const char *stem = text_format(arena, "%012" PRId64 "_%s", step->number, files->worker);
    const char *events = stem ? text_format(arena, "events/%012" PRId64 "/%s.tfevents", step->number, stem) : NULL;
    return events && (pending->events_path = path_join(arena, files->trial_folder, events)) &&
           (pending->text_path = text_format(arena, "%s/index/%09" PRId64 "/%s.json", files->trial_folder,
                                             step->number / STEPS_IN_AN_INDEX_FOLDER, stem)) &&
           write_index(files, pending, step, events);
}

void stepscope_private_end_raw_step(TensorFiles *files, const TensorStep *step) {
    if (files->step && address_step(files, files->step, step))
        tensor_disk_send(files->disk, files->step);
    else
        pending_write_free(files->step);
    files->step = NULL;
    clear_index(files);
}

void stepscope_private_add_trial_file(TensorFiles *files, const char *path, const char *text) {
    PendingWrite *pending = pending_write_new();
    if (!pending) return;
    pending->is_needed = true;
    pending->text_path = path_join(&pending->arena, files->trial_folder, path);
    if (pending->text_path && buffer_add(&pending->arena, &pending->text, str(text)))
        tensor_disk_send(files->disk, pending);
    else
        pending_write_free(pending);
}

// Under the lock. NULL when there is no room for more events.
static PendingWrite *board_of(TensorFiles *files, const TensorStep *step) {
    size_t mode = mode_of(step);
    PendingWrite *pending = files->boards[mode];
    if (pending) return pending->events.count < MOST_BOARD_BYTES ? pending : NULL;
    if (!files->board_folder || !(pending = files->boards[mode] = pending_write_new())) return NULL;
    if (!files->board_paths[mode]) {
        files->board_paths[mode] =
            text_format(&files->arena, "%s/%s/events.out.tfevents.%" PRId64 ".%s.%d", files->board_folder,
                        mode_folders[mode], step->wall_ns / SECOND, files->worker, getpid());
        add_version_event(&pending->arena, &pending->events, step->wall_ns);
    }
    pending->events_path = files->board_paths[mode];
    pending->appends = true;
    return pending;
}

void stepscope_private_add_board_scalar(TensorFiles *files, const TensorStep *step, const char *tag, double value) {
    pthread_mutex_lock(&files->board_lock);
    PendingWrite *board = board_of(files, step);
    if (board) add_scalar_event(&board->arena, &board->events, step, str(tag), value);
    pthread_mutex_unlock(&files->board_lock);
}

void stepscope_private_add_board_histogram(TensorFiles *files, const TensorStep *step, const char *tag,
                                           const TensorSummary *summary) {
    pthread_mutex_lock(&files->board_lock);
    PendingWrite *board = board_of(files, step);
    if (board) add_histogram_event(&board->arena, &board->events, step, str(tag), summary);
    pthread_mutex_unlock(&files->board_lock);
}
