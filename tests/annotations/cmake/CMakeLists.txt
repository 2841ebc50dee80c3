# A user's project. It knows only the prefix, from CMAKE_PREFIX_PATH.
cmake_minimum_required(VERSION 3.16)
project(user LANGUAGES C)
add_compile_options(-std=c99 -pedantic -Wall -Wextra -Werror)

find_package(rocprof-rs 0.1 REQUIRED)
add_executable(gated ../gated.c)
target_link_libraries(gated PRIVATE rocprof-rs::roctx64 rocprof-rs::roctracer64)
add_executable(no_hip no_hip.c)
target_link_libraries(no_hip PRIVATE rocprof-rs::rocprof-rs)

# Projects that were written for AMD's packages ask for these.
find_package(rocprofiler-sdk-roctx REQUIRED)
add_executable(many_names ../many_names.c)
target_link_libraries(many_names PRIVATE rocprofiler-sdk-roctx::rocprofiler-sdk-roctx)
find_package(rocprofiler-sdk 1.0 REQUIRED)
add_library(slow_ranges MODULE ../../../examples/slow_ranges.c)
target_link_libraries(slow_ranges PRIVATE rocprofiler-sdk::rocprofiler-sdk)

find_package(rocprof-rs 99 QUIET)
if(rocprof-rs_FOUND)
  message(FATAL_ERROR "a version from the future was found")
endif()

install(TARGETS gated no_hip many_names)
