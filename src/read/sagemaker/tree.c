#include "read/sagemaker/tree.h"

#include "base/files.h"
#include "base/io/stream.h"
#include "base/mirror_paths.h"
#include "read/sagemaker/names.h"

#include <limits.h>
#include <sys/stat.h>
#include <time.h>

// SageMaker uploads a file a minute. With no end marker and no news for this long, the job's state is not known.
enum { QUIET_SECONDS = 600, DEEPEST = 10, PEEK_SIZE = 1 << 14 };

typedef struct SagemakerNode {
    Str name;
    bool is_system, has_steps, is_worker;
    int64_t pid;
    struct SagemakerNode *owner; // the rank that its files belong to
    Part part;
} SagemakerNode;

typedef struct {
    Arena *arena;
    Interner names[2]; // of processes, and of hosts
    U32Vec rows[2];
    VEC(SagemakerNode) nodes;
    bool has_ended, is_growing;
    int64_t first_minute;
} OutputTree;

// The head is empty for a file that cannot be read.
static bool peek(const char *path, char bytes[PEEK_SIZE], Str *head) {
    Arena arena = {0};
    Stream *stream;
    Error cause = {0};
    *head = (Str){bytes, 0};
    bool is_open = stream_open(&arena, path, &stream, &cause);
    if (is_open) {
        head->length = stream_read(stream, bytes, PEEK_SIZE);
        stream_close(stream);
    }
    arena_free(&arena);
    return is_open || cause.message[0];
}

// Many a program names its files by the second, so away from SageMaker's own folder the content has to agree.
static bool check_system_records(const char *path, bool *holds_them) {
    char bytes[PEEK_SIZE];
    Str head;
    *holds_them = str_has(str(path), "/system/incremental/");
    if (*holds_them) return true;
    TRY(peek(path, bytes, &head));
    *holds_them = str_has(head, "\"NodeId\"");
    return true;
}

// A node's first timeline says whether it steps or only loads data, and under which process id.
static bool peek_at_timeline(const char *path, SagemakerNode *node) {
    char bytes[PEEK_SIZE];
    Str head;
    TRY(peek(path, bytes, &head));
    node->is_worker = str_has(head, "\"DataLoaderWorker\"") && !str_has_any(head, "\"Step: \"Forward \"DataLoaderIter");
    node->has_steps = !node->is_worker;
    const char *opening = "\"args\": {\"pid\": ", *pid = str_find(head, opening);
    Str rest = pid ? str_between(pid + strlen(opening), bytes + head.length) : STR("");
    if (pid) node->pid = parse_integer(str_take(&rest, ','));
    return true;
}

static bool add_file(OutputTree *tree, const char *path, const struct stat *status) {
    TreeFile file;
    TRY(describe_file(tree->arena, path, &file));
    tree->has_ended |= file.kind == FILE_END_MARKER;
    bool is_wanted = file.kind > FILE_END_MARKER;
    if (file.kind == FILE_SYSTEM) TRY(check_system_records(path, &is_wanted));
    if (!is_wanted) return true;
    // A mirror's file has just been made, but bears its object's time.
    tree->is_growing |= file.is_open || (time(NULL) - status->st_ctime < QUIET_SECONDS &&
                                         (time(NULL) - status->st_mtime < QUIET_SECONDS || !is_mirrored(path)));
    bool is_system = file.kind == FILE_SYSTEM;
    uint32_t id;
    TRY(intern(tree->arena, &tree->names[is_system], file.node, &id));
    if (id == tree->rows[is_system].count)
        TRY(vec_push(tree->arena, &tree->rows[is_system], (uint32_t)tree->nodes.count) &&
            vec_push(tree->arena, &tree->nodes,
                     (SagemakerNode){.name = file.node, .is_system = is_system, .pid = node_number(file.node)}));
    SagemakerNode *node = &tree->nodes.items[tree->rows[is_system].items[id]];
    if (file.kind == FILE_PYTHON_TIMELINE && !node->has_steps && !node->is_worker && status->st_size > 0)
        TRY(peek_at_timeline(path, node));
    if (is_system && (tree->first_minute == UNKNOWN || file.time < tree->first_minute)) tree->first_minute = file.time;
    node->part.size += (uint64_t)status->st_size;
    return vec_push(tree->arena, &node->part.companions, path);
}

static bool scan(OutputTree *tree, const char *folder, int depth) {
    TextVec names = {0};
    TRY(list_folder_if_any(tree->arena, folder, &names));
    for (size_t i = 0; i < names.count; i++) {
        const char *path = path_join(tree->arena, folder, names.items[i]);
        struct stat status;
        TRY(path);
        // A link to a folder could lead in circles.
        if (names.items[i][0] == '.' || lstat(path, &status)) continue;
        if (S_ISDIR(status.st_mode) && depth < DEEPEST) TRY(scan(tree, path, depth + 1));
        if (S_ISLNK(status.st_mode) && stat(path, &status)) continue;
        if (S_ISREG(status.st_mode)) TRY(add_file(tree, path, &status));
    }
    return true;
}

// Files that were copied out of a tree keep their names.
static bool holds_only_tree_files(Arena *arena, const char *folder, bool *only) {
    TextVec names = {0};
    TRY(list_folder_if_any(arena, folder, &names));
    *only = names.count > 0;
    for (size_t i = 0; i < names.count && *only; i++) {
        TreeFile file;
        TRY(describe_file(arena, names.items[i], &file));
        *only = file.kind != FILE_OTHER || names.items[i][0] == '.';
    }
    return true;
}

// smdebug's analyses copy Python profiles out of the tree, as NODE/SEGMENT/python_stats.
static bool holds_copied_profiles(Arena *arena, const char *folder, int levels) {
    TextVec names = {0};
    TreeFile file;
    TRY(list_folder(arena, folder, &names));
    // The first name that could be right decides, so that a look at any other folder costs little.
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i], *path = path_join(arena, folder, name);
        if (name[0] == '.' || str_ends(str(name), ".html")) continue;
        TRY(path);
        if (levels) return holds_copied_profiles(arena, path, levels - 1);
        return describe_file(arena, path, &file) && file.kind == FILE_PYTHON_PROFILE;
    }
    return false;
}

static bool find_files(OutputTree *tree, const char *folder) {
    const char *system = path_join(tree->arena, folder, "system"),
               *framework = path_join(tree->arena, folder, "framework");
    TRY(system && framework);
    if (is_folder(system) || is_folder(framework)) return scan(tree, system, 0) && scan(tree, framework, 0);
    bool is_inside =
        str_has_any(str(folder), "/system/incremental /framework/pevents /framework/tensorflow /framework/pytorch") ||
        str_is_any(path_name(str(folder)), "system framework") || holds_copied_profiles(tree->arena, folder, 2);
    TRY((is_inside || holds_only_tree_files(tree->arena, folder, &is_inside)) && (!is_inside || scan(tree, folder, 0)));
    // The end marker may be in another part of the tree.
    tree->is_growing = false;
    return true;
}

static int compare_nodes(const void *left, const void *right) {
    const SagemakerNode *a = left, *b = right;
    Str x = node_host(a->name), y = node_host(b->name);
    if (a->is_system != b->is_system) return a->is_system - b->is_system;
    // algo-2 comes before algo-10.
    if (x.length != y.length) return COMPARE(x.length, y.length);
    int order = x.length ? memcmp(x.data, y.data, x.length) : 0;
    return order ? order : COMPARE(node_number(a->name), node_number(b->name));
}

// One process can go by its rank in one file's name and by its process id in another's, and a loader's worker has
// files of its own. A worker is started after its rank, so it has the higher id.
static SagemakerNode *owner_of(OutputTree *tree, SagemakerNode *node) {
    if (node->is_system || node->has_steps) return node;
    SagemakerNode *nearest = NULL;
    size_t on_host = 0;
    for (SagemakerNode *other = tree->nodes.items; other <= &vec_last(&tree->nodes); other++) {
        if (!other->has_steps || !str_equal(node_host(other->name), node_host(node->name))) continue;
        if (other->pid == node->pid) return other;
        on_host++;
        if (!nearest || (other->pid < node->pid && (other->pid > nearest->pid || nearest->pid > node->pid)))
            nearest = other;
    }
    if (on_host == 1 || (nearest && (node->is_worker || node->pid == UNKNOWN))) return nearest;
    // A trace with no anchor has only the machine's name for its host.
    for (SagemakerNode *other = tree->nodes.items; other <= &vec_last(&tree->nodes) && node->pid == UNKNOWN; other++)
        if (other->has_steps) return other;
    return node;
}

// Names hold ranks where the job knew them, and else process ids, of which none is 0.
static bool are_named_by_rank(OutputTree *tree, bool *by_rank) {
    IntMap seen = {0};
    *by_rank = false;
    for (const SagemakerNode *node = tree->nodes.items; node <= &vec_last(&tree->nodes); node++) {
        int64_t number = node_number(node->name);
        if (node->is_system || node->owner != node) continue;
        if (number < 0 || number > INT32_MAX || int_map_get(&seen, number) != NO_ROW) return true;
        TRY(int_map_put(tree->arena, &seen, number, 0));
    }
    *by_rank = int_map_get(&seen, 0) != NO_ROW;
    return true;
}

static bool make_parts(OutputTree *tree, const char *folder, Source *source) {
    vec_sort(&tree->nodes, compare_nodes);
    int64_t flags = tree->has_ended ? TREE_FINISHED : tree->is_growing ? TREE_RUNNING : 0;
    for (SagemakerNode *node = tree->nodes.items; node <= &vec_last(&tree->nodes); node++) {
        flags |= (node->has_steps ? TREE_HAS_STEPS : 0) | (node->is_system ? 0 : TREE_HAS_RANKS);
        SagemakerNode *owner = node->owner = owner_of(tree, node);
        for (size_t i = 0; i < node->part.companions.count && owner != node; i++)
            TRY(vec_push(tree->arena, &owner->part.companions, node->part.companions.items[i]));
        if (owner != node) owner->part.size += node->part.size;
    }
    bool by_rank;
    TRY(are_named_by_rank(tree, &by_rank));
    for (const SagemakerNode *node = tree->nodes.items; node <= &vec_last(&tree->nodes); node++) {
        if (node->owner != node) continue;
        Part part = node->part;
        part.path = folder;
        part.variant = flags | (source->parts.count ? 0 : TREE_IS_FIRST);
        part.is_system = node->is_system;
        part.rank = node->is_system ? UNKNOWN : by_rank ? node_number(node->name) : (int64_t)source->parts.count;
        part.world_size = part.process = UNKNOWN;
        part.first_time = tree->first_minute;
        TRY(vec_push(tree->arena, &source->parts, part));
    }
    source->is_run = true;
    return true;
}

bool find_tree_parts(Arena *arena, const char *folder, Source *source) {
    char real[PATH_MAX];
    OutputTree tree = {.arena = arena, .first_minute = UNKNOWN};
    if (!realpath(folder, real)) return true;
    return find_files(&tree, real) && (tree.nodes.count == 0 || make_parts(&tree, folder, source));
}
