// The names of tf.data's stages. Each is a path from the consumer, such as "Iterator::Prefetch::FlatMap[3]::TFRecord".
#include "read/classify/names.h"
#include "read/classify/patterns.h"

// These two tables are of the path's last part.
static const NamePattern families[] = {
    {STAGE_MAP, "Map"},
    {STAGE_PARALLEL_MAP, "ParallelMap ParallelMapV2 ParseExample"},
    {STAGE_MAP_AND_BATCH, "MapAndBatch"},
    {STAGE_INTERLEAVE, "Interleave FlatMap"},
    {STAGE_GENERATOR, "Generator"},
    {STAGE_FILES, "TFRecord TextLine FixedLengthRecord FixedLengthRecordV2 CSV ArrayRecord"},
    {STAGE_SHUFFLE, "Shuffle ShuffleAndRepeat"},
    {STAGE_PREFETCH, "Prefetch Root Model"},
};

static const NamePattern own_flags[] = {
    {TRAIT_READS_FILES, "TFRecord* TextLine* FixedLengthRecord* SSTable* RecordIO* ArrayRecord* CSV*"},
};

static const NamePattern path_flags[] = {
    {TRAIT_RUNS_AHEAD, "*::Prefetch* *::Parallel* *::MapAndBatch* *::MemoryReader* *::MemoryWriter*"},
};

void classify_stage(Str path, Traits *traits) {
    const char *last = str_find_last(path, "::");
    Str rest = last ? str_between(last + 2, path.data + path.length) : path, own = str_take(&rest, '[');
    traits->stage = (uint8_t)FIRST_MEANING(families, own);
    traits->flags |= (uint16_t)(ALL_MEANINGS(own_flags, own) | ALL_MEANINGS(path_flags, path));
}
