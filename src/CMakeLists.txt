# One library for each folder, linking only what lies below it.
function(gloam_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "FOLDERS;PUBLIC;PRIVATE")
  list(TRANSFORM ARG_FOLDERS APPEND /*.cc)
  file(GLOB sources ${ARG_FOLDERS})
  # Configuring again when a folder changes picks up new files, and costs nothing while none does.
  list(TRANSFORM ARG_FOLDERS REPLACE "/\\*.cc" "")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARG_FOLDERS})
  add_library(gloam_${name} STATIC ${sources})
  target_link_libraries(gloam_${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
endfunction()

gloam_library(base FOLDERS base PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
target_include_directories(gloam_base PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(gloam_base PUBLIC GLOAM_VERSION="${PROJECT_VERSION}")

gloam_library(weights FOLDERS weights weights/gguf PUBLIC gloam_base)
gloam_library(graph FOLDERS graph PUBLIC gloam_weights)
gloam_library(models FOLDERS models models/layers models/glm5 models/glm_tts PUBLIC gloam_graph)
gloam_library(generate FOLDERS generate PUBLIC gloam_graph)
gloam_library(audio FOLDERS audio PUBLIC gloam_base)
gloam_library(work FOLDERS server/work PUBLIC gloam_base)
gloam_library(backends FOLDERS backends backends/experts PUBLIC gloam_graph)
gloam_library(cpu FOLDERS backends/cpu backends/cpu/kernels PUBLIC gloam_backends hwy::hwy)

# Tiles need a vector length that is known when compiling. Of the rest, those that would add nothing are left out, to
# keep the build short: a processor that has one runs the set below it.
set(unused_targets HWY_SSSE3 HWY_SSE4 HWY_AVX3_SPR HWY_AVX10_2 HWY_ALL_SVE HWY_RVV)
list(JOIN unused_targets "|" unused_targets)
target_compile_definitions(gloam_cpu PUBLIC "GLOAM_UNUSED_TARGETS=(${unused_targets})" HWY_DISABLED_TARGETS=GLOAM_UNUSED_TARGETS)

# Once inlined, these kernels would take the sanitizers ten minutes to instrument.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  set_source_files_properties(backends/cpu/kernels/blocks.cc backends/cpu/kernels/dot_products_short.cc
    backends/cpu/kernels/dot_products_long.cc PROPERTIES COMPILE_OPTIONS -O0)
endif()

if(GLOAM_CORE_ONLY)
  return()
endif()

gloam_library(hub FOLDERS weights/hub PUBLIC gloam_weights PRIVATE CURL::libcurl OpenSSL::Crypto)
gloam_library(torch FOLDERS weights/torch PUBLIC gloam_weights PRIVATE PkgConfig::Zip)
gloam_library(media FOLDERS audio/ffmpeg PUBLIC gloam_audio PRIVATE PkgConfig::FFmpeg)
gloam_library(text FOLDERS text text/chat text/grammar text/jinja text/spoken PUBLIC gloam_base PRIVATE PkgConfig::Unicode PkgConfig::ICU OpenSSL::Crypto)
gloam_library(onnx FOLDERS onnx PUBLIC gloam_graph PRIVATE ONNX::onnx_proto protobuf::libprotobuf)
gloam_library(ort FOLDERS backends/onnx PUBLIC gloam_backends PRIVATE gloam_onnx ${CMAKE_DL_LIBS})
target_include_directories(gloam_ort SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE})
gloam_library(vulkan FOLDERS backends/vulkan PUBLIC gloam_backends Vulkan::Headers PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(gloam_vulkan SYSTEM PRIVATE ${VMA_INCLUDE})
include(backends/vulkan/shaders.cmake)
gloam_library(runtime FOLDERS runtime runtime/package PUBLIC gloam_models gloam_backends
  PRIVATE gloam_cpu gloam_vulkan gloam_ort gloam_onnx gloam_hub gloam_torch yaml-cpp::yaml-cpp)
gloam_library(tasks FOLDERS tasks tasks/chat tasks/transcribe tasks/transcribe/output tasks/speak
  PUBLIC gloam_runtime gloam_audio gloam_text gloam_generate PRIVATE gloam_hub gloam_media ZLIB::ZLIB OpenSSL::Crypto)
gloam_library(tools FOLDERS tools tools/package tools/bench PUBLIC gloam_tasks PRIVATE gloam_onnx gloam_hub)

gloam_library(server FOLDERS server server/chat server/realtime PUBLIC gloam_tasks gloam_work
  PRIVATE gloam_media httplib::httplib OpenSSL::Crypto PkgConfig::Markdown)

# Rebuilds a source when a file that it embeds changes.
function(gloam_embeds source pattern)
  file(GLOB files ${PROJECT_SOURCE_DIR}/${pattern})
  set_source_files_properties(${source} PROPERTIES
    COMPILE_DEFINITIONS GLOAM_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}" OBJECT_DEPENDS "${files}")
endfunction()
gloam_embeds(tasks/speak/default_voice.cc examples/dusk.flac)
gloam_embeds(server/page.cc web/*)
file(GLOB weights ${GLOAM_WEIGHTS}/*.safetensors)
set_source_files_properties(runtime/built_in.cc PROPERTIES
  COMPILE_DEFINITIONS GLOAM_SOURCE_FOLDER="${GLOAM_WEIGHTS}" OBJECT_DEPENDS "${weights}")

file(GLOB cli_sources cli/*.cc)
add_executable(gloam ${cli_sources})
target_link_libraries(gloam PRIVATE gloam_server gloam_tools gloam_media gloam_hub CLI11::CLI11 PkgConfig::Edit)

file(GLOB capi_sources capi/*.cc)
add_library(gloam_shared SHARED ${capi_sources})
target_sources(gloam_shared PUBLIC FILE_SET HEADERS BASE_DIRS ../include FILES ../include/gloam/gloam.h)
target_link_libraries(gloam_shared PRIVATE gloam_tasks gloam_media)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/capi/exports.map)
target_link_options(gloam_shared PRIVATE LINKER:--version-script=${exports})
set_target_properties(gloam_shared PROPERTIES OUTPUT_NAME gloam EXPORT_NAME gloam SOVERSION 0 LINK_DEPENDS ${exports})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cli capi)
