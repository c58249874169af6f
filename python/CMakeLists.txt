# The wheel: an installed gloam, and a thin extension over its C API.
cmake_minimum_required(VERSION 3.26)
project(gloam_python LANGUAGES CXX)

set(GLOAM_PREFIX "" CACHE PATH "Where `./run install` has put gloam. By default, this build runs it")
if(NOT GLOAM_PREFIX)
  set(GLOAM_PREFIX ${PROJECT_BINARY_DIR}/engine)
  execute_process(COMMAND ${PROJECT_SOURCE_DIR}/../run install ${GLOAM_PREFIX} COMMAND_ERROR_IS_FATAL ANY)
endif()
find_package(gloam REQUIRED PATHS ${GLOAM_PREFIX} NO_DEFAULT_PATH)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native STABLE_ABI native.cc)
target_link_libraries(_native PRIVATE gloam::gloam)
# The compiler's libstdc++ may be newer than the one where the wheel is installed.
target_link_options(_native PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN/engine/lib BUILD_WITH_INSTALL_RPATH ON)

install(TARGETS _native DESTINATION gloam)
if(GLOAM_PATCHELF)  # conda's compiler adds its own folder to the search path, and elsewhere anyone might own that.
  add_custom_command(TARGET _native POST_BUILD VERBATIM
    COMMAND ${GLOAM_PATCHELF} --set-rpath $ORIGIN/engine/lib $<TARGET_FILE:_native>)
endif()
install(PROGRAMS ${GLOAM_PREFIX}/bin/gloam DESTINATION gloam/engine/bin)
install(FILES ${GLOAM_PREFIX}/lib/libgloam.so.0 DESTINATION gloam/engine/lib)
install(DIRECTORY ${GLOAM_PREFIX}/lib/gloam DESTINATION gloam/engine/lib)
install(DIRECTORY ${GLOAM_PREFIX}/share/licenses/gloam/ DESTINATION gloam/engine/licenses)
