# The CPU kernels. baton_kernels holds them as portable code; on x86-64 they are compiled again for
# each instruction set, and kernels/cpu/backend.c picks one at run time.

file(GLOB cpu_kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/cpu/*.c)
list(FILTER cpu_kernels EXCLUDE REGEX "/(backend|host_memory)\\.c$")
if(BATON_FUZZ)
  # They read no outside input, and instrumenting them would take most of the build's time.
  set_source_files_properties(${cpu_kernels} PROPERTIES COMPILE_OPTIONS "-O0;-fno-sanitize=all")
elseif(NOT CMAKE_BUILD_TYPE STREQUAL "Debug" AND NOT BATON_SANITIZE)
  # Loops over single elements are left to the vectoriser.
  set_source_files_properties(${cpu_kernels} PROPERTIES COMPILE_OPTIONS -O3)
endif()

function(baton_cpu_kernels isa)
  add_library(baton_cpu_${isa} OBJECT ${cpu_kernels})
  target_compile_definitions(baton_cpu_${isa} PRIVATE CPU_ISA=${isa})
  target_compile_options(baton_cpu_${isa} PRIVATE ${ARGN})
  target_link_libraries(baton_cpu_${isa} PRIVATE OpenMP::OpenMP_C)
  target_sources(baton_kernels PRIVATE $<TARGET_OBJECTS:baton_cpu_${isa}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  baton_cpu_kernels(avx2 -mavx2 -mfma)
  baton_cpu_kernels(avx512 -mavx512f -mavx512dq -mavx512vl -mfma)
endif()

# A shared libgomp reads its settings before any of the program runs. Linked statically, it reads
# them after backend.c has shortened the time for which its idle threads spin.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libgomp.a OUTPUT_VARIABLE static_gomp
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(EXISTS "${static_gomp}")
    get_target_property(kernel_libraries baton_kernels INTERFACE_LINK_LIBRARIES)
    set_target_properties(baton_kernels PROPERTIES INTERFACE_LINK_LIBRARIES "${static_gomp};${kernel_libraries}")
  endif()
endif()
