# What `cmake --install` and the Debian package hold.

set_target_properties(baton PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS baton)
install(DIRECTORY python/baton DESTINATION lib/baton/python PATTERN __pycache__ EXCLUDE)
install(DIRECTORY include/ TYPE INCLUDE)
install(DIRECTORY configs examples DESTINATION ${CMAKE_INSTALL_DATADIR}/baton USE_SOURCE_PERMISSIONS
        PATTERN __pycache__ EXCLUDE)
install(DIRECTORY docs TYPE DOC)
install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)

# Installs what the program prints for these arguments.
function(install_output path)
  get_filename_component(folder ${path} DIRECTORY)
  string(JOIN " " arguments ${ARGN})
  install(CODE "
    set(file \"${PROJECT_BINARY_DIR}/printed/${path}\")
    file(MAKE_DIRECTORY \"${PROJECT_BINARY_DIR}/printed/${folder}\")
    execute_process(COMMAND \"$<TARGET_FILE:baton>\" ${arguments} OUTPUT_FILE \"\${file}\" COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${PROJECT_BINARY_DIR}/printed/${path} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder})
endfunction()

install_output(baton/job.schema.json settings --schema)
install_output(bash-completion/completions/baton completion bash)
install_output(zsh/vendor-completions/_baton completion zsh)
install_output(fish/vendor_completions.d/baton.fish completion fish)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Baton maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "post-trains language models with reinforcement learning")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Samples, scores and trains under MPI, and gives the same weights, bit for bit,\nin any layout and through any rescale or crash.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "openmpi-bin, ca-certificates")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "bubblewrap, python3 (>= 3.10)")
# It looks only at files that are marked executable, which the CUDA module is not. That is as it should be: the
# package must install on a host without NVIDIA's libraries.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
if(TARGET baton_cuda)
  set(cuda ${CUDAToolkit_VERSION_MAJOR}-${CUDAToolkit_VERSION_MINOR})
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libcublas-${cuda}, libnccl2")
endif()
include(CPack)
