# What `cmake --install`, `pip install` and the self-contained wheel put where.

set(STEPSCOPE_BUNDLED_LICENSES "" CACHE PATH "For the self-contained wheel: the licences of the libraries that it holds")

# install_printed(PATH ARGUMENT...): installs what the executable prints for those arguments.
function(install_printed path)
  get_filename_component(folder ${path} DIRECTORY)
  set(file ${PROJECT_BINARY_DIR}/share/${path})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/${folder})
  add_custom_command(TARGET stepscope POST_BUILD COMMAND stepscope ${ARGN} > ${file})
  install(FILES ${file} DESTINATION ${share}/${folder})
endfunction()

if(SKBUILD)
  set(share ${SKBUILD_DATA_DIR}/share)
  install(TARGETS stepscope-library LIBRARY DESTINATION stepscope)
  install(TARGETS stepscope-record LIBRARY DESTINATION stepscope/agent)
else()
  set(share ${CMAKE_INSTALL_DATAROOTDIR})
  install(TARGETS stepscope stepscope-library stepscope-record)
  install(DIRECTORY include/stepscope TYPE INCLUDE)
  # Its paths are relative to itself, since the prefix may be chosen only at installation.
  file(RELATIVE_PATH include_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/stepscope.pc.in stepscope.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/stepscope.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()

if(SKBUILD AND STEPSCOPE_BUNDLED_LICENSES)
  install(TARGETS stepscope RUNTIME DESTINATION stepscope/bin)
  install(PROGRAMS packaging/launcher.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME stepscope)
  install(DIRECTORY ${STEPSCOPE_BUNDLED_LICENSES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses/bundled)
  # The executable holds a copy of it, where auditwheel would miss the path that conda's compiler adds.
  add_custom_command(TARGET stepscope-record POST_BUILD COMMAND patchelf --remove-rpath $<TARGET_FILE:stepscope-record>)
elseif(SKBUILD)
  install(TARGETS stepscope RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
endif()

# Libraries from conda or from a cluster's modules must still be found in a job that has not loaded them.
if(NOT STEPSCOPE_BUNDLED_LICENSES)
  set_target_properties(stepscope stepscope-library PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

if(NOT CMAKE_CROSSCOMPILING)
  install_printed(man/man1/stepscope.1 man)
  install_printed(bash-completion/completions/stepscope completions bash)
  install_printed(zsh/site-functions/_stepscope completions zsh)
  install_printed(fish/vendor_completions.d/stepscope.fish completions fish)
endif()
