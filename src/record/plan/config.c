#include "record/plan/config.h"

#include "record/plan/sagemaker_config.h"
#include "redact/secrets.h"

static Str without_bom(Str text) { return str_skip(text, str_starts(text, "\xEF\xBB\xBF") ? 3 : 0); }

static json_t *parse(Str text, json_error_t *fault) {
    text = without_bom(text);
    return json_loadb(text.length ? text.data : "", text.length, JSON_REJECT_DUPLICATES, fault);
}

// Jansson keeps no positions, so the key is looked for again: in quotes, and before a colon.
static size_t line_of_key(Str text, const char *key) {
    size_t line = 1, length = key ? strlen(key) : 0;
    for (; key && text.length > length + 2; text = str_skip(text, 1)) {
        line += text.data[0] == '\n';
        if (text.data[0] == '"' && text.data[length + 1] == '"' && str_is_nocase((Str){text.data + 1, length}, key) &&
            str_starts(str_trim(str_skip(text, length + 2)), ":"))
            return line;
    }
    return 1;
}

static bool check_key(const char *key, Error *error) {
    if (str_is_any(str(key), PLAN_KEYS)) return true;
    return fail(error, "is not a setting; those are: " PLAN_KEYS);
}

static bool set_scalar(Plan *plan, const char *key, const json_t *value, Error *error) {
    if (json_is_null(value)) return true;
    if (json_is_string(value)) return plan_set(plan, str(key), str(json_string_value(value)), error);
    char *written = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(12));
    bool done = written && plan_set(plan, str(key), str(written), error);
    free(written);
    return done;
}

static bool apply_own(json_t *root, Plan *plan, const char **key, Error *error) {
    json_t *value;
    json_object_foreach(root, *key, value) {
        TRY(check_key(*key, error));
        if (!json_is_array(value)) TRY(set_scalar(plan, *key, value, error));
        for (size_t i = 0; i < json_array_size(value); i++)
            TRY(set_scalar(plan, *key, json_array_get(value, i), error));
    }
    return true;
}

static bool is_hook_config(json_t *root) {
    return json_object_get(root, "HookParameters") || json_object_get(root, "CollectionConfigurations") ||
           (json_object_get(root, "LocalPath") && !json_object_get(root, "ProfilingParameters") &&
            !json_object_get(root, "ProfilingIntervalInMilliseconds") && !json_object_get(root, "DisableProfiler"));
}

static bool is_sagemakers_key(const char *key) {
    static const char *const keys[] = {"LocalPath",
                                       "S3OutputPath",
                                       "DisableProfiler",
                                       "ProfilingParameters",
                                       "ProfilingIntervalInMilliseconds",
                                       "HookParameters",
                                       "CollectionConfigurations"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (str_is_nocase(str(key), keys[i])) return true;
    return false;
}

static void drop_secrets(json_t *container) {
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(container, next, key, value) {
        if (names_a_secret(str(key)))
            json_object_del(container, key);
        else
            drop_secrets(value);
    }
    for (size_t i = 0; i < json_array_size(container); i++) drop_secrets(json_array_get(container, i));
}

// Our own form refuses a key that is no setting. SageMaker's may hold anything, and goes into the run.
static void keep_only_settings(json_t *root) {
    const char *key;
    json_t *value;
    void *next;
    if (!is_hook_config(root) && !is_sagemaker_config(root)) return;
    json_object_foreach_safe(root, next, key, value) if (!is_sagemakers_key(key)) json_object_del(root, key);
    drop_secrets(root);
}

static bool apply(json_t *root, Str text, int64_t now_ns, Plan *plan, Error *error) {
    if (!json_is_object(root)) return fail(error, "line 1: it should be one object, such as {\"detailed\": \"5:8\"}");
    const char *key = NULL;
    Error cause = {0};
    if (is_hook_config(root)        ? set_scalar(plan, key = "tensors", root, &cause)
        : is_sagemaker_config(root) ? apply_sagemaker_config(root, now_ns, plan, &key, &cause)
                                    : apply_own(root, plan, &key, &cause))
        return true;
    return fail(error, "line %zu: \"%s\" %s", line_of_key(text, key), key ? key : "", error_text(&cause));
}

bool config_apply(Str text, int64_t now_ns, Plan *plan, Error *error) {
    if (str_trim(without_bom(text)).length == 0) return fail(error, "it is empty; write {} for no settings");
    if (str_starts_any(text, "\xFF\xFE \xFE\xFF")) return fail(error, "it is UTF-16; save it as UTF-8");
    json_error_t fault;
    json_t *root = parse(text, &fault);
    if (!root) return fail(error, "line %d: %s", fault.line, fault.text);
    keep_only_settings(root);
    bool done = apply(root, text, now_ns, plan, error);
    json_decref(root);
    return done;
}

int64_t config_interval_ms(Str text) {
    json_t *root = parse(text, NULL);
    int64_t interval = sagemaker_interval_ms(root);
    json_decref(root);
    return interval;
}

char *config_to_store(Str text) {
    json_t *root = parse(text, NULL);
    keep_only_settings(root);
    char *stored = json_dumps(root, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    json_decref(root);
    return stored;
}

bool config_equal(Str a, Str b) {
    json_t *first = parse(a, NULL), *second = parse(b, NULL);
    bool is_equal = json_equal(first, second);
    json_decref(first);
    json_decref(second);
    return is_equal;
}
