#pragma once

// clang-format off
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <cmocka.h>
// clang-format on
#undef fail // the project has its own

#include "random.h"

#define TEST(name) static void name(__attribute__((unused)) void **state)
