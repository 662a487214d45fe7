#include "options/reading.h"
#include "rules/core/rule.h"

static const Option options[] = {{"format", 0, "F", "text (default), csv or json", TABLE_FORMATS}, {0}};

static bool list_rules(Table *table) {
    static const Column columns[] = {{.name = "rule"}, {.name = "help"}};
    table_init(table, columns, COUNT_OF(columns));
    for (size_t i = 0; i < rule_count; i++) TRY(table_add(table, word(all_rules[i]->name), word(all_rules[i]->help)));
    return true;
}

// The default as `--rule` would take it.
static bool add_parameter(Table *table, const Rule *rule, const Parameter *parameter) {
    char text[64] = "None";
    if (!isnan(parameter->value) && (parameter->kind == PARAMETER_NUMBER || parameter->kind == PARAMETER_NUMBERS))
        snprintf(text, sizeof text, "%.10g", parameter->value);
    Str choices = str(parameter->choices);
    for (int place = 0; choices.length; place++) {
        Str choice = str_take_word(&choices);
        if (place == parameter->value) snprintf(text, sizeof text, "%.*s", STR_ARGS(choice));
    }
    return table_add(table, word(rule->name), word(parameter->name), word(text), word(parameter->help));
}

static bool list_parameters(const Arguments *arguments, Table *table, Error *error) {
    static const Column columns[] = {{.name = "rule"}, {.name = "parameter"}, {.name = "default"}, {.name = "help"}};
    table_init(table, columns, COUNT_OF(columns));
    for (size_t i = 0; i < arguments->operands.count; i++) {
        const Rule *rule;
        TRY(find_rule(arguments->operands.items[i], &rule, error));
        for (size_t j = 0; j < MOST_PARAMETERS && rule->parameters[j].name; j++)
            TRY(add_parameter(table, rule, &rule->parameters[j]));
    }
    return true;
}

static int run(Arguments *arguments, Error *error) {
    int format = FORMAT_TEXT;
    Table table = {0};
    bool done = option_choice(arguments, "format", &format, error) &&
                (arguments->operands.count ? list_parameters(arguments, &table, error) : list_rules(&table)) &&
                print_table(stdout, &table, (TableFormat)format, 0);
    table_free(&table);
    if (!done && !error->message[0]) error_set(error, "out of memory");
    return done ? EXIT_DONE : EXIT_BAD_INPUT;
}

const Command rules_command = {.name = "rules",
                               .summary = "Lists the rules. Given a RULE, lists its parameters and their defaults.",
                               .usage = "[RULE...] [options]",
                               .examples = "  stepscope rules\n"
                                           "  stepscope rules input_bound DeadRelu\n",
                               .options = options,
                               .usage_status = EXIT_BAD_INPUT,
                               .run = run};
