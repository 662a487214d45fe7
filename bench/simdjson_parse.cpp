// The limit to approach: simdjson reads a file and parses it, and nothing is done with the result.
#include <simdjson.h>

int main(int count, char **arguments) {
    simdjson::dom::parser parser;
    return count != 2 || parser.load(arguments[1]).error() != simdjson::SUCCESS;
}
