#include "model/traits.h"

const char *direction_name(CopyDirection direction) {
    static const char *const names[COPY_DIRECTION_COUNT] = {0, "HtoD", "DtoH", "DtoD", "HtoH", "PtoP"};
    return direction < COPY_DIRECTION_COUNT ? names[direction] : NULL;
}

const char *collective_name(CollectiveKind kind) {
    static const char *const names[COLLECTIVE_KIND_COUNT] = {
        0,        "all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast", "reduce",
        "gather", "scatter",    "barrier",    "send",           "recv",       "send_recv"};
    return kind < COLLECTIVE_KIND_COUNT ? names[kind] : NULL;
}

const char *algorithm_name(CollectiveAlgorithm algorithm) {
    static const char *const names[ALGORITHM_COUNT] = {0, "ring", "tree", "collnet", "nvls"};
    return algorithm < ALGORITHM_COUNT ? names[algorithm] : NULL;
}

const char *strategy_name(ParallelStrategy strategy) {
    static const char *const names[STRATEGY_COUNT] = {0, "torch-ddp", "torch-fsdp", "horovod", "deepspeed"};
    return strategy < STRATEGY_COUNT ? names[strategy] : NULL;
}
