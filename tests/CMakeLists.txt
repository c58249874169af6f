find_package(GTest REQUIRED)

# core/ and threads/ need only what GLOAM_CORE_ONLY builds.
set(folders core threads)
set(libraries gloam_cpu gloam_generate gloam_audio gloam_work)
if(NOT GLOAM_CORE_ONLY)
  list(APPEND folders tasks)
  list(APPEND libraries gloam_tasks gloam_ort gloam_onnx)

  foreach(tool probe speech_probe)
    add_executable(${tool} tools/${tool}.cc)
    target_link_libraries(${tool} PRIVATE gloam_tasks)
  endforeach()
  add_library(kill_switch MODULE tools/kill_switch.cc)
  add_library(watched_loader MODULE tools/watched_loader.cc)
  target_link_libraries(watched_loader PRIVATE Vulkan::Headers ${CMAKE_DL_LIBS})
  target_link_options(watched_loader PRIVATE LINKER:-soname,libvulkan.so.1)
endif()

list(TRANSFORM folders PREPEND unit/)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folders})
list(TRANSFORM folders APPEND /*.cc)
file(GLOB sources ${folders})
add_executable(unit_tests ${sources})
target_include_directories(unit_tests PRIVATE unit)
target_link_libraries(unit_tests PRIVATE ${libraries} GTest::gmock_main)
# Only what ThreadSanitizer has to see, which is quick to build.
file(GLOB sources unit/threads/*.cc)
add_executable(thread_tests EXCLUDE_FROM_ALL ${sources} unit/core/support.cc unit/core/base_test.cc)
target_include_directories(thread_tests PRIVATE unit)
target_link_libraries(thread_tests PRIVATE gloam_generate gloam_work GTest::gmock_main)

if(GLOAM_CORE_ONLY)
  return()
endif()

# The C API's tests see only what its users see.
add_executable(capi_tests capi/capi_test.cc)
target_link_libraries(capi_tests PRIVATE gloam_shared GTest::gmock_main)

# The targets are compiled in every build, so that they cannot rot.
add_library(fuzz_targets OBJECT fuzz/targets.cc fuzz/fuzzer.cc)
target_link_libraries(fuzz_targets PUBLIC gloam_tasks gloam_torch PkgConfig::Zip)
if(GLOAM_FUZZ)
  foreach(library base weights torch graph models text runtime tasks)
    target_compile_options(gloam_${library} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_targets)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
