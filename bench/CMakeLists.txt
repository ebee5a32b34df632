add_executable(bench_reshard reshard.c)
target_link_libraries(bench_reshard PRIVATE baton_reshard)
add_executable(bench_rewards rewards.c)
target_link_libraries(bench_rewards PRIVATE baton_envs)
