# The only code that nvcc builds. It shares plain structs with the rest, and links nothing of it.
file(GLOB sources *.cu)
add_library(gloam_cuda_kernels OBJECT ${sources})
set_target_properties(gloam_cuda_kernels PROPERTIES
  CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
target_include_directories(gloam_cuda_kernels PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(gloam_cuda_kernels PRIVATE GLOAM_VERSION="${PROJECT_VERSION}")
target_link_libraries(gloam_cuda_kernels PUBLIC CUDA::cublas CUDA::cudart_static)

add_library(gloam_cuda_module MODULE)
target_link_libraries(gloam_cuda_module PRIVATE gloam_cuda_kernels)
set_target_properties(gloam_cuda_module PROPERTIES
  OUTPUT_NAME gloam_cuda LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} LINKER_LANGUAGE CXX)
