# tests/<folder>/test_<name>.c is a Check suite, and becomes the test <folder>_<name>.
# tests/<folder>/tool_<name>.c is a program for the Python tests, and becomes tool_<name>.
# Any other C file beside them is linked into each of that folder's programs.

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC baton_orchestrator PkgConfig::CHECK)

foreach(folder base kernels comm text model rollout trainer reshard envs orchestrator simulator)
  file(GLOB programs CONFIGURE_DEPENDS ${folder}/test_*.c ${folder}/tool_*.c)
  file(GLOB helpers CONFIGURE_DEPENDS ${folder}/*.c)
  list(FILTER helpers EXCLUDE REGEX "/(test|tool)_[^/]*$")
  set(libraries test_support)
  if(helpers)
    add_library(test_helpers_${folder} STATIC ${helpers})
    target_link_libraries(test_helpers_${folder} PUBLIC test_support)
    set(libraries test_helpers_${folder})
  endif()
  foreach(source ${programs})
    get_filename_component(stem ${source} NAME_WE)
    string(REGEX REPLACE "^test_" "${folder}_" name ${stem})
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE ${libraries})
    if(stem MATCHES "^test_")
      add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
      set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
    endif()
  endforeach()
endforeach()
# The longest start first, so that the others run beside them.
set_tests_properties(simulator_controller kernels_cpu PROPERTIES COST 100)

add_subdirectory(fuzz)
add_subdirectory(mocks)
