cmake_minimum_required(VERSION 3.22)
project(baton VERSION 0.1.0 LANGUAGES C)

option(BATON_CUDA "Build the CUDA module if a CUDA compiler is found" ON)
option(BATON_CUDA_QUICK "Leave Blackwell and later GPUs out of it, which halves its compile time" OFF)
option(BATON_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(BATON_FUZZ "Link the fuzz targets to libFuzzer, with both sanitizers; needs Clang" OFF)
option(BATON_WERROR "Treat warnings as errors" OFF)
option(BATON_TESTS "Build the tests if Check is found" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(cmake/Options.cmake)
include(cmake/Libraries.cmake)

# One library for each folder, linked to the folders that it may include.
function(baton_folder name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.c)
  list(FILTER sources EXCLUDE REGEX "/kernels/cuda/|/comm/nccl/|/orchestrator/main\\.c$")
  add_library(baton_${name} STATIC ${sources})
  target_link_libraries(baton_${name} PUBLIC ${ARGN})
endfunction()

baton_folder(base PkgConfig::JANSSON PkgConfig::CURL PkgConfig::MSGPACK PkgConfig::XXHASH Threads::Threads m)
target_link_libraries(baton_base PRIVATE PkgConfig::UTF8PROC)
baton_folder(kernels baton_base OpenMP::OpenMP_C ${CMAKE_DL_LIBS})
baton_folder(comm baton_kernels MPI::MPI_C)
baton_folder(text baton_base PkgConfig::PCRE2 PkgConfig::UTF8PROC)
baton_folder(model baton_comm PkgConfig::CRYPTO)
baton_folder(rollout baton_model)
baton_folder(trainer baton_model)
baton_folder(reshard baton_model)
baton_folder(envs baton_text PkgConfig::CRYPTO PkgConfig::ZLIB)
baton_folder(orchestrator baton_rollout baton_trainer baton_reshard baton_envs PkgConfig::YAML
             PkgConfig::MICROHTTPD)

include(cmake/CpuKernels.cmake)
include(cmake/Cuda.cmake)
include(cmake/Page.cmake)

add_executable(baton orchestrator/main.c)
target_link_libraries(baton PRIVATE baton_orchestrator)

# The program finds its Python package by its own path.
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python ${PROJECT_BINARY_DIR}/python SYMBOLIC)

include(cmake/Install.cmake)
add_subdirectory(bench)
add_subdirectory(examples)

if(BATON_TESTS AND CHECK_FOUND)
  enable_testing()
  add_subdirectory(tests)
endif()
