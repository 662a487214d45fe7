// Reads a small YAML or JSON file, and names the line in what it says of a node.
#pragma once

#include "base/text.h"

#include <yaml.h>

// On success the caller deletes the document. That of an empty file has no root.
bool load_yaml(Arena *arena, const char *path, yaml_document_t *document, Error *error);

// For `return fail_at(node, error)`: puts the node's line before a failure that is already described.
bool fail_at(const yaml_node_t *node, Error *error);

// Absent, or written as nothing, `null` or `~`.
bool node_is_null(const yaml_node_t *node);

// A copy of a scalar. `what` names it in the message for anything else.
bool node_text(Arena *arena, const yaml_node_t *node, const char *what, const char **text, Error *error);

typedef struct {
    const char *name;
    const yaml_node_t *key, *value;
} YamlEntry;

typedef VEC(YamlEntry) YamlEntries;

// The entries of a mapping, of which null has none. No key may come twice. `keys`, unless NULL, lists those allowed.
bool node_entries(Arena *arena, yaml_document_t *document, const yaml_node_t *node, const char *what, const char *keys,
                  YamlEntries *entries, Error *error);

// NULL when absent.
const yaml_node_t *entry_value(const YamlEntries *entries, const char *name);

// Fails with the nearest of `choices`, which are separated by spaces, unless `name` is one.
bool check_choice(Arena *arena, const char *kind, const char *name, const char *choices, Error *error);
