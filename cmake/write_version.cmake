# The build id keys the cache of parsed files, so it must change with any source that could change what is parsed.
file(GLOB_RECURSE sources ${SOURCE_DIR}/*.c ${SOURCE_DIR}/*.h)
set(hashes "")
foreach(source IN LISTS sources)
  file(SHA256 ${source} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 build "${hashes}")
file(WRITE version.c "#include \"base/version.h\"\n\nconst char stepscope_version[] = \"${VERSION}\";\n"
                     "const char stepscope_build[] = \"${build}\";\n")
