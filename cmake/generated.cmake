# Sets generated_sources: the version and build id, and the agent's files as data inside the executable.

file(GLOB_RECURSE all_sources CONFIGURE_DEPENDS src/*.c src/*.h)
add_custom_command(
  OUTPUT version.c
  COMMAND ${CMAKE_COMMAND} -DVERSION=${PROJECT_VERSION} -DSOURCE_DIR=${PROJECT_SOURCE_DIR}/src -P
          ${PROJECT_SOURCE_DIR}/cmake/write_version.cmake
  DEPENDS ${all_sources} cmake/write_version.cmake python/stepscope/__init__.py)

set(agent_dir ${PROJECT_SOURCE_DIR}/python/stepscope/agent)
# The list is sorted, so each folder comes, by its __init__.py, before the folders in it: they are made in this order.
file(GLOB_RECURSE agent_paths CONFIGURE_DEPENDS ${agent_dir}/*.py)
list(APPEND agent_paths ${PROJECT_BINARY_DIR}/libstepscope-record.so)
set(data "")
set(entries "")
foreach(path IN LISTS agent_paths)
  get_filename_component(name ${path} NAME)
  if(name MATCHES "\\.py$" AND NOT name STREQUAL "sitecustomize.py")
    file(RELATIVE_PATH name ${agent_dir} ${path})
  endif()
  string(MAKE_C_IDENTIFIER agent_${name} symbol)
  if(NOT name STREQUAL "sitecustomize.py")
    set(name _stepscope_agent/${name})
  endif()
  string(APPEND data "__asm__(\".pushsection .rodata\\n${symbol}: .incbin \\\"${path}\\\"\\n${symbol}_end:\\n.popsection\");\n"
         "extern __attribute__((visibility(\"hidden\"))) const char ${symbol}[], ${symbol}_end[];\n")
  string(APPEND entries "    {\"${name}\", ${symbol}, ${symbol}_end},\n")
endforeach()
file(CONFIGURE OUTPUT agent_files.c
     CONTENT "#include \"record/embedded.h\"\n\n${data}\nconst EmbeddedFile agent_files[] = {\n${entries}    {0},\n};\n" @ONLY)
set_source_files_properties(${PROJECT_BINARY_DIR}/agent_files.c PROPERTIES OBJECT_DEPENDS "${agent_paths}")

# Python imports the services straight from this archive, so they need no installed package and match the executable.
set(package_dir ${PROJECT_SOURCE_DIR}/python/stepscope)
set(archive ${PROJECT_BINARY_DIR}/services.zip)
file(GLOB service_names CONFIGURE_DEPENDS RELATIVE ${package_dir} ${package_dir}/services/*.py)
list(TRANSFORM service_names PREPEND ${package_dir}/ OUTPUT_VARIABLE service_paths)
add_custom_command(
  OUTPUT ${archive}
  COMMAND ${CMAKE_COMMAND} -E tar cf ${archive} --format=zip --mtime=2020-01-01 ${service_names}
  WORKING_DIRECTORY ${package_dir}
  DEPENDS ${service_paths})
file(CONFIGURE OUTPUT services_archive.c
     CONTENT "__asm__(\".pushsection .rodata\\n.globl services_archive, services_archive_end\\n\"
        \"services_archive: .incbin \\\"${archive}\\\"\\nservices_archive_end:\\n.popsection\");\n" @ONLY)
set_source_files_properties(${PROJECT_BINARY_DIR}/services_archive.c PROPERTIES OBJECT_DEPENDS ${archive})

set(generated_sources ${PROJECT_BINARY_DIR}/version.c ${PROJECT_BINARY_DIR}/agent_files.c
                      ${PROJECT_BINARY_DIR}/services_archive.c)
