#include "engine/report/query_rule.h"

#include "base/spelling.h"
#include "model/tables/row.h"

#include <ctype.h>
#include <inttypes.h>

enum { MOST_FINDINGS = 100 };

// These fill the finding's own fields. Any other column is evidence.
#define FIELD_COLUMNS "summary fix severity rank file line function"

bool parse_severity(Str name, Severity *severity, Error *error) {
    for (*severity = SEVERITY_INFO; *severity <= SEVERITY_CRITICAL; ++*severity)
        if (str_is_nocase(name, severity_name(*severity))) return true;
    return fail(error, "a severity is info, warning or critical, not '%.*s'", STR_ARGS(name));
}

static bool add_cell(Arena *arena, Buffer *out, Value value) {
    if (value.type == VALUE_TEXT) return buffer_add(arena, out, value.text);
    if (value.type == VALUE_INTEGER) return buffer_format(arena, out, "%" PRId64, value.integer);
    if (value.type == VALUE_NULL) return buffer_add(arena, out, STR("null"));
    return buffer_format(arena, out, fabs(value.real) < 1000 ? "%.4g" : "%.0f", value.real);
}

// The NAME of a "{NAME}" at the start of `text`. Empty when the brace is only a brace.
static Str placeholder_at(Str text) {
    size_t end = 1;
    if (!str_starts(text, "{")) return STR("");
    while (end < text.length && (isalnum((unsigned char)text.data[end]) || text.data[end] == '_')) end++;
    return str_starts(str_skip(text, end), "}") ? (Str){text.data + 1, end - 1} : STR("");
}

static bool look_up(const QueryRule *rule, Row row, const char *name, Value *value, Error *error) {
    const Table *table = row.table;
    Spelling spelling = {name, "{", "}"};
    for (size_t i = 0; i < table->column_count + rule->parameters.count; i++) {
        const SqlBinding *parameter = i < table->column_count ? NULL : &rule->parameters.items[i - table->column_count];
        const char *other = parameter ? parameter->name : table->columns[i].name;
        if (spelling_matches(&spelling, other))
            return *value = parameter ? parameter->value : row_value(row, name), true;
    }
    return fail(error, "the query has no column for {%s}%s", name, did_you_mean(&spelling).text);
}

static bool fill_in(Arena *arena, const QueryRule *rule, Row row, const char *pattern, Buffer *out, Error *error) {
    for (Str rest = str(pattern); rest.length;) {
        Str name = placeholder_at(rest);
        Value value = text((Str){rest.data, 1});
        const char *copy = name.length ? text_copy(arena, name) : "";
        TRY(copy && (!name.length || look_up(rule, row, copy, &value, error)) && add_cell(arena, out, value));
        rest = str_skip(rest, name.length ? name.length + strlen("{}") : 1);
    }
    return true;
}

// The column of that name, or else the pattern, or else NULL. The renderers add their own full stop.
static bool choose_words(Arena *arena, const QueryRule *rule, Row row, const char *column, const char *pattern,
                         const char **words, Error *error) {
    Buffer text = {0};
    Value own = row_value(row, column);
    TRY(own.type != VALUE_NULL ? add_cell(arena, &text, own) : fill_in(arena, rule, row, pattern, &text, error));
    Str trimmed = str_trim(buffer_str(&text));
    trimmed.length -= str_ends(trimmed, ".");
    *words = NULL;
    return !trimmed.length || (*words = text_copy(arena, trimmed));
}

static const char *list_cells(Arena *arena, const QueryRule *rule, Row row) {
    Buffer text = {0};
    bool done = true;
    for (size_t i = 0; i < row.table->column_count && done; i++)
        done = buffer_format(arena, &text, "%s%s ", i ? ", " : "", row.table->columns[i].name) &&
               add_cell(arena, &text, table_get(row.table, row.index, i));
    return done && buffer_format(arena, &text, " (rule %s)", rule->name) ? text.items : NULL;
}

static bool take_evidence(Arena *arena, Row row, Finding *finding) {
    for (size_t i = 0, count = 0; i < row.table->column_count && count < COUNT_OF(finding->evidence); i++) {
        Str name = str(row.table->columns[i].name);
        if (str_is_any(name, FIELD_COLUMNS)) continue;
        Evidence *evidence = &finding->evidence[count++];
        *evidence = (Evidence){text_copy(arena, name), table_get(row.table, row.index, i)};
        TRY(evidence->name);
        if (evidence->value.type == VALUE_TEXT) TRY(evidence->value.text.data = text_copy(arena, evidence->value.text));
    }
    return true;
}

static bool take_location(Arena *arena, Row row, Location *location) {
    Str file = row_text(row, "file"), function = row_text(row, "function");
    Value line = row_value(row, "line");
    *location = (Location){.line = file.length && line.type == VALUE_INTEGER ? line.integer : UNKNOWN};
    return !file.length || ((location->file = text_copy(arena, file)) &&
                            (location->function = text_copy(arena, function.length ? function : STR("<module>"))));
}

static bool add_finding(const QueryRule *rule, Row row, Report *report, Error *error) {
    Arena *arena = &report->arena;
    Value rank = row_value(row, "rank");
    Finding finding = {.rule = rule->name,
                       .cause = rule->cause,
                       .severity = rule->severity,
                       .rank = rank.type == VALUE_INTEGER ? rank.integer : UNKNOWN,
                       .speedup = NO_SPEEDUP};
    Str severity = row_text(row, "severity");
    TRY((!severity.data || parse_severity(severity, &finding.severity, error)) &&
        choose_words(arena, rule, row, "summary", rule->summary, &finding.summary, error) &&
        choose_words(arena, rule, row, "fix", rule->fix, &finding.action, error) &&
        (finding.summary || (finding.summary = list_cells(arena, rule, row))) && take_evidence(arena, row, &finding) &&
        take_location(arena, row, &finding.location));
    return vec_push(arena, &report->findings, finding);
}

static SqlOptions options_of(const QueryRule *rule) {
    return (SqlOptions){.bindings = rule->parameters.items,
                        .binding_count = rule->parameters.count,
                        .time_limit_ns = rule->time_limit_ns,
                        .most_rows = MOST_FINDINGS + 1};
}

bool apply_query_rule(Run *run, const Question *question, const QueryRule *rule, Report *report, Error *error) {
    Table rows;
    bool done = run_sql_with(run, question, rule->sql, options_of(rule), &rows, error);
    for (size_t row = 0; row < min_size(rows.row_count, MOST_FINDINGS) && done; row++)
        done = add_finding(rule, (Row){&rows, row}, report, error);
    if (done && rows.row_count > MOST_FINDINGS) {
        const char *warning =
            text_format(&report->arena, "the rule %s has more than %d rows; those are kept", rule->name, MOST_FINDINGS);
        done = warning && vec_push(&report->arena, &report->warnings, warning);
    }
    table_free(&rows);
    return done;
}

// Among the views that the query names, if it is a column.
static bool suggest(const char *sql, Error *error) {
    const char *name = strstr(error->message, ": ");
    bool is_table = str_starts(str(error->message), "no such table");
    if (!name || !(is_table || str_starts(str(error->message), "no such column"))) return false;
    name = strchr(name, '.') ? strrchr(name, '.') + 1 : name + strlen(": ");
    Spelling spelling = {name};
    for (const View *const *view = all_views; view < all_views + view_count; view++) {
        size_t count = is_table ? 1 : strcasestr(sql, (*view)->name) ? (*view)->column_count : 0;
        for (size_t i = 0; i < count; i++) {
            const char *other = is_table ? (*view)->name : (*view)->columns[i].name;
            if (other[0] != '_') spelling_matches(&spelling, other);
        }
    }
    Error plain = *error;
    return spelling.nearest && fail(error, "%s%s", plain.message, did_you_mean(&spelling).text);
}

bool check_query_rule(const QueryRule *rule, Error *error) {
    Table columns;
    SqlOptions options = options_of(rule);
    options.only_prepares = true;
    Arena arena = {0};
    Buffer text = {0};
    bool done =
        (run_sql_with(&(Run){0}, &WHOLE_RUN, rule->sql, options, &columns, error) || suggest(rule->sql, error)) &&
        (columns.column_count || fail(error, "the query selects nothing")) &&
        fill_in(&arena, rule, (Row){&columns, 0}, rule->summary, &text, error) &&
        fill_in(&arena, rule, (Row){&columns, 0}, rule->fix, &text, error);
    arena_free(&arena);
    table_free(&columns);
    return done;
}
