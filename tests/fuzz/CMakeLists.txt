# fuzz_<name>.c is a fuzz target. With BATON_FUZZ it is linked to libFuzzer. Otherwise it is linked to
# replay.c, and becomes the test fuzz_<name>, which runs it on each file in seeds/<name>.

add_library(fuzz_support STATIC fuzz.c)
target_link_libraries(fuzz_support PUBLIC baton_orchestrator)
if(BATON_FUZZ)
  target_link_options(fuzz_support INTERFACE -fsanitize=fuzzer)
else()
  target_sources(fuzz_support PRIVATE replay.c)
endif()

file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
foreach(source ${targets})
  get_filename_component(target ${source} NAME_WE)
  string(REGEX REPLACE "^fuzz_" "" name ${target})
  add_executable(${target} ${source})
  target_link_libraries(${target} PRIVATE fuzz_support)
  if(NOT BATON_FUZZ)
    add_test(NAME ${target} COMMAND ${target} tests/fuzz/seeds/${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${target} PROPERTIES TIMEOUT 600)
  endif()
endforeach()
