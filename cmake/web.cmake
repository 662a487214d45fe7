# Sets web_source: the web UI, bundled by Node.js in the build folder and held as data by a C file.

find_program(NODE NAMES node nodejs)
find_program(NPM npm)
if(NOT NODE OR NOT NPM)
  message(FATAL_ERROR "Building stepscope's web UI needs Node.js 18 or later and npm; running it needs neither. "
                      "Run `make setup` to install or list them.")
endif()

set(web_dir ${PROJECT_SOURCE_DIR}/web)
set(web_build ${PROJECT_BINARY_DIR}/web)
file(MAKE_DIRECTORY ${web_build})

add_custom_command(
  OUTPUT ${web_build}/packages.stamp
  COMMAND ${CMAKE_COMMAND} -E copy ${web_dir}/package.json ${web_dir}/package-lock.json .
  COMMAND ${NPM} ci --omit=dev --ignore-scripts --prefer-offline --no-audit --no-fund --loglevel=error
  COMMAND ${CMAKE_COMMAND} -E touch packages.stamp
  WORKING_DIRECTORY ${web_build}
  DEPENDS ${web_dir}/package-lock.json
  COMMENT "Installing the web UI's packages")

file(GLOB_RECURSE web_files CONFIGURE_DEPENDS ${web_dir}/src/*)
add_custom_command(
  OUTPUT ${web_build}/page.html ${web_build}/policy.txt
  COMMAND ${NODE} ${web_dir}/build.mjs ${web_build}
  DEPENDS ${web_files} ${web_dir}/build.mjs ${web_build}/packages.stamp
  COMMENT "Bundling the web UI")

set(web_source ${PROJECT_BINARY_DIR}/web_bundle.c)
configure_file(cmake/web_bundle.c.in ${web_source} @ONLY)
set_source_files_properties(${web_source} PROPERTIES OBJECT_DEPENDS "${web_build}/page.html;${web_build}/policy.txt")
