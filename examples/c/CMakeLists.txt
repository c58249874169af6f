cmake_minimum_required(VERSION 3.23)
project(transcribe LANGUAGES C)

find_package(gloam 0.1 REQUIRED)
add_executable(transcribe transcribe.c)
target_link_libraries(transcribe PRIVATE gloam::gloam)
