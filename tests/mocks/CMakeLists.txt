# Shared libraries that stand in for a driver or a disk. Each becomes tests/libmock_<name>.so.

foreach(name cuda disk nvml nvtx page_cache)
  add_library(mock_${name} SHARED ${name}.c)
  # Programs without sanitizers load them too.
  target_compile_options(mock_${name} PRIVATE -fno-sanitize=all)
  target_link_options(mock_${name} PRIVATE -fno-sanitize=all)
  set_target_properties(mock_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endforeach()

# Once they are loaded, they answer to the driver's names.
set_target_properties(mock_cuda mock_nvml PROPERTIES NO_SONAME ON)
target_link_options(mock_cuda PRIVATE -Wl,-soname,libcuda.so.1)
target_link_options(mock_nvml PRIVATE -Wl,-soname,libnvidia-ml.so.1)
target_compile_definitions(orchestrator_gpu_gauge PRIVATE MOCK_NVML="$<TARGET_FILE:mock_nvml>")
add_dependencies(orchestrator_gpu_gauge mock_nvml)
