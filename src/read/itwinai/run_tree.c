#include "read/itwinai/run_tree.h"

#include "base/spelling.h"

typedef struct {
    Experiment *experiment;
    U32Vec *children; // by run
    bool *is_listed;
    WorkerRuns *workers;
} RunTree;

static bool link_children(RunTree *tree) {
    Experiment *experiment = tree->experiment;
    TRY((tree->children = arena_new(&experiment->arena, U32Vec, experiment->runs.count)) &&
        (tree->is_listed = arena_new(&experiment->arena, bool, experiment->runs.count)));
    for (uint32_t row = 0; row < experiment->runs.count; row++) {
        const char *id = experiment->runs.items[row].parent;
        uint32_t parent = id ? intern_find(&experiment->ids, str(id)) : NO_ROW;
        if (parent != NO_ROW) TRY(vec_push(&experiment->arena, &tree->children[parent], row));
    }
    return true;
}

static bool add_worker(RunTree *tree, uint32_t row, uint32_t job, uint32_t trial) {
    const MlflowRun *runs = tree->experiment->runs.items;
    if (tree->is_listed[row]) return true;
    tree->is_listed[row] = true;
    return vec_push(&tree->experiment->arena, tree->workers,
                    (WorkerRun){&runs[row], &runs[job], trial == NO_ROW ? NULL : &runs[trial]});
}

static bool add_job(RunTree *tree, uint32_t job) {
    const U32Vec *children = &tree->children[job];
    if (children->count == 0) return add_worker(tree, job, job, NO_ROW);
    for (size_t i = 0; i < children->count; i++)
        if (tree->children[children->items[i]].count == 0) TRY(add_worker(tree, children->items[i], job, NO_ROW));
    for (size_t i = 0; i < children->count; i++) {
        const U32Vec *grandchildren = &tree->children[children->items[i]];
        for (size_t j = 0; j < grandchildren->count; j++)
            TRY(add_worker(tree, grandchildren->items[j], job, children->items[i]));
    }
    return true;
}

static bool warn_of_name(Experiment *experiment, const char *name) {
    Spelling spelling = {name};
    for (size_t i = 0; i < experiment->runs.count; i++)
        if (!experiment->runs.items[i].parent) spelling_matches(&spelling, experiment->runs.items[i].name);
    const char *warning = text_format(&experiment->arena, "there is no run '%s'%s", name, did_you_mean(&spelling).text);
    return warning && vec_push(&experiment->arena, &experiment->warnings, warning);
}

bool list_workers(Experiment *experiment, const TextVec *names, WorkerRuns *workers) {
    RunTree tree = {.experiment = experiment, .workers = workers};
    TRY(link_children(&tree));
    for (uint32_t row = 0; row < experiment->runs.count && !names->count; row++)
        if (!experiment->runs.items[row].parent) TRY(add_job(&tree, row));
    for (size_t i = 0; i < names->count; i++) {
        bool is_found = false;
        for (uint32_t row = 0; row < experiment->runs.count; row++)
            if (!strcmp(experiment->runs.items[row].name, names->items[i])) TRY(is_found = add_job(&tree, row));
        TRY(is_found || warn_of_name(experiment, names->items[i]));
    }
    return true;
}

bool point_of(const RunData *data, const char **strategy, int64_t *workers) {
    *strategy = data->params[PARAM_STRATEGY];
    *workers = parse_integer(str_trim(str(data->params[PARAM_WORLD_SIZE])));
    return *strategy && **strategy && *workers > 0 && *workers <= MOST_WORKERS;
}
