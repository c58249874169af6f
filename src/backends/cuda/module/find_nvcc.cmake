# Enables CUDA, and sets GLOAM_HAS_NVCC, if there is a toolkit that can build the kernels. One that cannot is passed over,
# so that it never stands in the way of the rest of gloam.
find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT TARGET CUDA::cublas)
  return()
endif()

if(NOT GLOAM_HAS_NVCC)
  set(host "")
  if(DEFINED ENV{CUDAHOSTCXX})
    set(host -ccbin $ENV{CUDAHOSTCXX})
  endif()
  execute_process(
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} ${host} -std=c++20 -arch=sm_90 -I${PROJECT_SOURCE_DIR}/src
      -c ${CMAKE_CURRENT_LIST_DIR}/norms.cu -o ${PROJECT_BINARY_DIR}/nvcc-trial.o
    RESULT_VARIABLE failed ERROR_VARIABLE cause)
  if(failed)
    message(WARNING "There will be no cuda device, because ${CUDAToolkit_NVCC_EXECUTABLE} says: ${cause}")
    return()
  endif()
  set(GLOAM_HAS_NVCC ON CACHE INTERNAL "")
endif()

set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "nvcc")
# Ampere's code also runs on Ada. Later GPUs compile Hopper's when they first load it.
set(CMAKE_CUDA_ARCHITECTURES "80-real;90" CACHE STRING "The GPUs to build for")
enable_language(CUDA)
# nvcc may use another compiler than the rest does, and that one's older C++ library must not be linked.
set(CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES "")
set(CMAKE_CUDA_IMPLICIT_LINK_LIBRARIES "")
set(CMAKE_CUDA_RUNTIME_LIBRARY None) # It is linked by its full path instead.
