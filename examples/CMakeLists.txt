# Outside this project: cc -shared -fPIC -o plugin.so plugin.c -ljansson
add_library(example_plugin MODULE plugin.c)
set_target_properties(example_plugin PROPERTIES PREFIX "")
target_link_libraries(example_plugin PRIVATE PkgConfig::JANSSON)
