# libbaton_cuda.so: the CUDA back end and the NCCL transport, which the program loads at run time.

if(NOT BATON_CUDA)
  return()
endif()

find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME PATH_SUFFIXES bin PATHS /usr/local/cuda)
if(NOT CMAKE_CUDA_COMPILER)
  message(STATUS "No nvcc: building for the CPU alone")
  return()
endif()

set(CMAKE_CUDA_ARCHITECTURES OFF) # the targets are named below, since older CMakes do not know sm_90a
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} $ENV{NCCL_HOME}/include)
find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR} $ENV{NCCL_HOME}/lib)
if(CUDAToolkit_VERSION VERSION_LESS 12.5 OR NOT NCCL_INCLUDE_DIR OR NOT NCCL_LIBRARY)
  message(WARNING "The CUDA module needs CUDA 12.5 or later, and NCCL (set NCCL_HOME): building for the CPU alone")
  return()
endif()

# sm_80 also serves Ada. Blackwell's code is made from Hopper's portable PTX, which later GPUs compile as they load it.
set(from_portable compute_90)
if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
  string(APPEND from_portable ",sm_100,sm_120")
endif()
set(all_gpus -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90a,code=sm_90a
             "-gencode=arch=compute_90,code=[${from_portable}]")
if(BATON_CUDA_QUICK) # each of the two code paths once
  list(SUBLIST all_gpus 0 2 all_gpus)
endif()

function(baton_cuda_library name kind gpus)
  add_library(${name} ${kind} ${ARGN})
  set_target_properties(${name} PROPERTIES CUDA_STANDARD 17 INSTALL_RPATH_USE_LINK_PATH ON)
  target_include_directories(${name} SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  target_link_libraries(${name} PRIVATE baton_base CUDA::cudart_static CUDA::cublasLt ${NCCL_LIBRARY})
  set(options --fmad=false -lineinfo ${gpus})
  if(BATON_WERROR)
    list(APPEND options -Werror=all-warnings -Xcompiler=-Wall,-Werror)
  endif()
  target_compile_options(${name} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${options}>")
endfunction()

file(GLOB cuda_sources CONFIGURE_DEPENDS kernels/cuda/*.c kernels/cuda/*.cu comm/nccl/*.c)
file(GLOB attention_sources CONFIGURE_DEPENDS kernels/cuda/attention*.cu)
list(REMOVE_ITEM cuda_sources ${attention_sources})
baton_cuda_library(baton_cuda_common OBJECT "${all_gpus}" ${cuda_sources})
baton_cuda_library(baton_cuda MODULE "${all_gpus}" ${attention_sources} $<TARGET_OBJECTS:baton_cuda_common>)
if(BATON_TESTS AND NOT BATON_CUDA_QUICK)
  # What BATON_FORCE_MMA loads. Attention chooses its instructions as it is compiled: here, for Hopper without wgmma.
  baton_cuda_library(baton_cuda_mma MODULE -gencode=arch=compute_90,code=sm_90 ${attention_sources}
                     $<TARGET_OBJECTS:baton_cuda_common>)
endif()

# Programs export their symbols, so that the module's fatal() is theirs, and knows the rank and phase.
set(CMAKE_ENABLE_EXPORTS ON)
install(TARGETS baton_cuda DESTINATION lib/baton)
