// The application's side of NVTX version 3, which NVIDIA ships only as headers of its toolkit: the tool's library is
// loaded, is given tables of empty slots, and fills in its functions.
#include "annotate/nvtx.h"

#include "annotate/agent_api.h"
#include "base/hash.h"
#include "base/int_map.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

enum { CALLBACKS_TABLE = 1, VERSION_TABLE = 3, NVTX_VERSION = 3 };
enum { CORE_MODULE = 1, MODULE_COUNT = 7, MOST_SLOTS = 16, PUSH_SLOT = 9, POP_SLOT = 11 };
enum { MOST_NAMES = 65536, DEEPEST_RANGE = 64 };

typedef void (*Function)(void);
typedef enum { NOT_ASKED, ABSENT, CONNECTED } Connection;

static struct {
    _Atomic Connection connection;
    Function slots[MODULE_COUNT][MOST_SLOTS], *tables[MODULE_COUNT][MOST_SLOTS + 1];

    pthread_mutex_t lock;
    Arena arena;
    TextVec names;
    IntMap by_hash, by_label;
} nvtx = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local struct {
    const char *names[DEEPEST_RANGE];
    size_t count;
} open_ranges;

static int give_function_table(int module, Function ***table, unsigned *size) {
    static const unsigned sizes[MODULE_COUNT] = {0, 16, 9, 15, 7, 16, 7};
    if (module < CORE_MODULE || module >= MODULE_COUNT) return 0;
    for (unsigned slot = 1; slot < sizes[module]; slot++) nvtx.tables[module][slot] = &nvtx.slots[module][slot];
    if (table) *table = nvtx.tables[module];
    if (size) *size = sizes[module];
    return 1;
}

static void take_tools_version(uint32_t version) { (void)version; }

static const void *give_export_table(uint32_t id) {
    static const struct {
        size_t size;
        int (*get)(int, Function ***, unsigned *);
    } callbacks = {sizeof callbacks, give_function_table};
    static const struct {
        size_t size;
        uint32_t version, reserved;
        void (*set)(uint32_t);
    } version = {sizeof version, NVTX_VERSION, 0, take_tools_version};
    return id == CALLBACKS_TABLE ? (const void *)&callbacks : id == VERSION_TABLE ? &version : NULL;
}

static void after_fork_in_child(void) { nvtx.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER; }

static void connect_to_tool(void) {
    const char *path = secure_getenv("NVTX_INJECTION64_PATH");
    void *library = path && path[0] ? dlopen(path, RTLD_LAZY) : NULL;
    void *address = library ? dlsym(library, "InitializeInjectionNvtx2") : NULL;
    int (*initialize)(const void *(*)(uint32_t));
    memcpy((void *)&initialize, (void *)&address, sizeof address);
    bool is_connected = initialize && initialize(give_export_table) && nvtx.slots[CORE_MODULE][PUSH_SLOT] &&
                        nvtx.slots[CORE_MODULE][POP_SLOT] && pthread_atfork(NULL, NULL, after_fork_in_child) == 0;
    nvtx.connection = is_connected ? CONNECTED : ABSENT;
}

static bool has_tool(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (nvtx.connection == NOT_ASKED) pthread_once(&once, connect_to_tool);
    return nvtx.connection == CONNECTED;
}

// Under the lock. NO_ROW when there are too many.
static uint32_t intern_name(Str name) {
    int64_t key = (int64_t)hash_bytes(name.data, name.length);
    uint32_t row = int_map_get(&nvtx.by_hash, key);
    if (row != NO_ROW || nvtx.names.count >= MOST_NAMES) return row;
    const char *copy = text_copy(&nvtx.arena, name);
    row = (uint32_t)nvtx.names.count;
    return copy && vec_push(&nvtx.arena, &nvtx.names, copy) && int_map_put(&nvtx.arena, &nvtx.by_hash, key, row)
               ? row
               : NO_ROW;
}

static void push(const char *name) {
    if (open_ranges.count == DEEPEST_RANGE) return;
    open_ranges.names[open_ranges.count++] = name;
    ((int (*)(const char *))nvtx.slots[CORE_MODULE][PUSH_SLOT])(name);
}

// NVTX ranges must nest and ours need not, so those that outlive this one are ended with it and begun again.
static void pop(const char *name) {
    size_t count = open_ranges.count, depth = count;
    while (depth > 0 && open_ranges.names[depth - 1] != name) depth--;
    if (depth == 0) return;
    for (; open_ranges.count >= depth; open_ranges.count--) ((int (*)(void))nvtx.slots[CORE_MODULE][POP_SLOT])();
    for (size_t i = depth; i < count; i++) push(open_ranges.names[i]);
}

static void mark(const char *interned, bool begins) {
    if (interned) (begins ? push : pop)(interned);
}

static const char *name_in(uint32_t row) { return row == NO_ROW ? NULL : nvtx.names.items[row]; }

void nvtx_name_label(int label, Str name) {
    if (!has_tool()) return;
    pthread_mutex_lock(&nvtx.lock);
    int_map_put(&nvtx.arena, &nvtx.by_label, label, intern_name(name));
    pthread_mutex_unlock(&nvtx.lock);
}

void nvtx_mark_label(int label, bool begins) {
    if (nvtx.connection != CONNECTED) return;
    pthread_mutex_lock(&nvtx.lock);
    const char *name = name_in(int_map_get(&nvtx.by_label, label));
    pthread_mutex_unlock(&nvtx.lock);
    mark(name, begins);
}

void nvtx_mark(const char *name, bool begins) {
    if (!name || !has_tool()) return;
    pthread_mutex_lock(&nvtx.lock);
    const char *interned = name_in(intern_name(str(name)));
    pthread_mutex_unlock(&nvtx.lock);
    mark(interned, begins);
}

void stepscope_private_mark_nvtx(const char *name, bool begins) { nvtx_mark(name, begins); }
