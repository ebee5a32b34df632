add_executable(bench_reshard reshard.c)
target_link_libraries(bench_reshard PRIVATE baton_reshard)
add_executable(bench_shard shard.c)
target_link_libraries(bench_shard PRIVATE baton_orchestrator)
if(TARGET baton_cuda AND TARGET CUDA::cupti)
  add_library(kernel_times MODULE cuda/kernel_times.c)
  target_link_libraries(kernel_times PRIVATE CUDA::cupti)
endif()

add_executable(bench_post controller/post.c)
target_link_libraries(bench_post PRIVATE baton_comm)
add_executable(bench_controller controller/main.c controller/stand_ins.c ../tests/simulator/network.c)
target_link_libraries(bench_controller PRIVATE baton_orchestrator)
target_link_options(bench_controller PRIVATE -Wl,--wrap=run_enter) # to learn where each phase begins
