# One program holds every target, as one link is much quicker than twenty. Without libFuzzer it is only compiled.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(fuzz_targets OBJECT ${sources})
target_include_directories(fuzz_targets PRIVATE ../c)
target_compile_definitions(fuzz_targets PRIVATE SEEDS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/seeds")
target_link_libraries(fuzz_targets PRIVATE commands)

if(STEPSCOPE_SANITIZE MATCHES fuzzer)
  add_executable(fuzzer $<TARGET_OBJECTS:fuzz_targets> ${PROJECT_SOURCE_DIR}/src/compat/smdebug/trial.c
                 ${PROJECT_SOURCE_DIR}/src/compat/smdebug/trial_values.c)
  target_link_libraries(fuzzer PRIVATE commands)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
