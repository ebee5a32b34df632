# Compiler options for all C code.

include(GNUInstallDirs)
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
add_compile_definitions(_GNU_SOURCE BATON_VERSION="${PROJECT_VERSION}")

# The compiler may not fuse a multiply with an add: where a rounding happens is part of the result.
set(c_options -ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes
              -Wvla -Wno-missing-field-initializers -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
if(BATON_WERROR)
  list(APPEND c_options -Werror)
endif()
if(BATON_FUZZ)
  if(NOT CMAKE_C_COMPILER_ID MATCHES Clang)
    message(FATAL_ERROR "BATON_FUZZ needs Clang: set CC=clang, in a fresh build folder")
  endif()
  set(BATON_SANITIZE ON)
  list(APPEND c_options -fsanitize=fuzzer-no-link)
  add_compile_definitions(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
endif()
if(BATON_SANITIZE)
  # Reports need only line numbers, and this halves the time of the build.
  list(APPEND c_options -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${c_options}>")
add_link_options(-Wl,--as-needed)
