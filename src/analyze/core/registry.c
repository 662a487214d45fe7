#include "analyze/core/all_views.h"
#include "base/spelling.h"

#include <stdio.h>

#define LIST_VIEW(name) &name##_view,
const View *const all_views[] = {EACH_VIEW(LIST_VIEW)};
const size_t view_count = COUNT_OF(all_views);

static const View *view_named(const char *name) {
    for (size_t i = 0; i < view_count; i++)
        if (!strcmp(all_views[i]->name, name)) return all_views[i];
    return NULL;
}

static bool unknown_view(const char *name, Error *error) {
    Spelling spelling = {name};
    for (size_t i = 0; i < view_count; i++) spelling_matches(&spelling, all_views[i]->name);
    return fail(error, "there is no view '%s'%s `stepscope show` lists them", name, did_you_mean(&spelling).text);
}

bool find_view(const char *name, const char *key, const View **view, Error *error) {
    *view = view_named(name);
    if (!*view) return unknown_view(name, error);
    if (!key) return true;
    char prefix[64], keys[256] = "";
    snprintf(prefix, sizeof prefix, "%s_by_", name);
    for (size_t i = 0; i < view_count; i++) {
        if (!str_starts(str(all_views[i]->name), prefix)) continue;
        const char *known = all_views[i]->name + strlen(prefix);
        *view = all_views[i];
        if (!strcmp(known, key)) return true;
        size_t used = strlen(keys);
        snprintf(keys + used, sizeof keys - used, "%s%s", used ? " or " : "", known);
    }
    if (!keys[0]) return fail(error, "the view '%s' takes no --by", name);
    return fail(error, "the view '%s' can be shown --by %s, not '%s'", name, keys, key);
}
