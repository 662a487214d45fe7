// The limit to approach: simdjson's bare parse. The text is already in memory and the parser's buffers have been used
// once, so the time that it prints holds no reading and no page faults.
#include <chrono>
#include <cstdio>
#include <simdjson.h>

int main(int count, char **arguments) {
    simdjson::padded_string text;
    simdjson::dom::parser parser;
    if (count != 2 || simdjson::padded_string::load(arguments[1]).get(text) || parser.parse(text).error()) return 1;
    auto start = std::chrono::steady_clock::now();
    if (parser.parse(text).error()) return 1;
    std::printf("%f\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}
