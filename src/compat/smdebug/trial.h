// What a job has saved of its tensors, opened to read them one by one, also while it runs. Of a trial only the index is
// read, so its captures tell which tensor lies where and have no figures. A recorded run adds its ranks' logs.
#pragma once

#include "model/intervals.h"
#include "read/trial/listing.h"
#include "read/trial/worker.h"

// Some of one worker's saves: a stretch of its index files, or one log.
typedef struct {
    const char *worker;
    Capture capture;
    U32Vec name_ids; // for each of the capture's tensors, in Trial.names
    size_t warnings_told;
    Builder builder; // of an index, which grows
    // Of a log.
    const char *log_path;
    uint64_t log_size;
    int64_t read_at;
} Shard;

// One save of one shard.
typedef struct {
    const Shard *shard;
    const TensorSave *save;
    const TensorValue *values;
    size_t value_count;
} ShardSave;

typedef struct {
    const char *name;
    IntMap read_steps;
    Shard *newest; // of its index
} WorkerFiles;

typedef struct {
    // The caller sets these, and zeroes the rest.
    const char *path; // a trial, a run folder, or a job's folder with one of these in it
    Interval wanted;  // the steps to read

    const char *folder, *run_folder; // either is NULL while there is none
    Error awaited;                   // why there is neither
    bool has_ended;                  // nothing more will come
    int64_t complete_until;          // no worker will add to the steps before this one
    uint64_t version;                // grows with each change
    const char *collections_path;    // may be NULL
    Interner names;                  // with those of stored reductions
    VEC(WorkerFiles) workers;
    VEC(ShardSave) pages; // by step and then by worker's name, an index before a log

    Arena arena;
    VEC(Shard *) shards;
    size_t expected_workers;
} Trial;

// Reads what is new. A path that holds no tensors yet is no failure. Pages are valid until the next refresh.
bool trial_refresh(Trial *trial, Arena *arena, TextVec *warnings, Error *error);
void trial_close(Trial *trial);

// How many threads are worth using on a trial's many small files.
size_t trial_reader_count(void);
