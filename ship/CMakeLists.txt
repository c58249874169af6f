# What `cmake --install` puts in place. Every path in it is relative, so the whole can be moved.
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/gloam)

install(TARGETS gloam)
install(TARGETS gloam_shared EXPORT gloam FILE_SET HEADERS)
install(EXPORT gloam NAMESPACE gloam:: FILE gloam-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(gloam-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/gloam-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(gloam.pc.in gloam.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/gloam.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(FILES completions/gloam.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME gloam)
install(FILES completions/_gloam DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
install(FILES completions/gloam.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)

install(FILES ../LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/licenses/gloam)
install(DIRECTORY ${GLOAM_WEIGHTS}/licenses/ DESTINATION ${CMAKE_INSTALL_DATADIR}/licenses/gloam)
install(FILES ../README.md ../LICENSE TYPE DOC)
install(DIRECTORY ../docs ../examples TYPE DOC PATTERN __pycache__ EXCLUDE)
