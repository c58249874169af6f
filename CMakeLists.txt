cmake_minimum_required(VERSION 3.25)
project(gloam VERSION 0.1.0 LANGUAGES CXX)

option(GLOAM_CORE_ONLY "Build only the graph, models, generation loop and cpu back end, which need no FFmpeg or network" OFF)
option(GLOAM_TESTS "Build the tests" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Where a multiplication and an addition are fused is the kernels' decision, since results must not depend on inlining.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wno-missing-field-initializers)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(hwy 1.2 REQUIRED)
if(NOT GLOAM_CORE_ONLY)
  find_package(CLI11 REQUIRED)
  find_package(CURL 7.87 REQUIRED)
  find_package(OpenSSL REQUIRED COMPONENTS Crypto)
  find_package(ZLIB REQUIRED)
  find_package(Protobuf CONFIG REQUIRED)
  find_package(ONNX REQUIRED)
  find_package(yaml-cpp REQUIRED)
  # Only its headers, since the library is loaded when it is first needed.
  find_path(ONNXRUNTIME_INCLUDE onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(FFmpeg REQUIRED IMPORTED_TARGET libavformat libavcodec libavutil libswresample)
  pkg_check_modules(Zip REQUIRED IMPORTED_TARGET libzip)
  pkg_check_modules(Unicode REQUIRED IMPORTED_TARGET libpcre2-8>=10.40 libutf8proc)
endif()

add_subdirectory(src)
if(GLOAM_TESTS)
  add_subdirectory(tests)
endif()
