cmake_minimum_required(VERSION 3.20)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/base/version.h)
file(READ src/base/version.h version_header)
string(REGEX MATCH "kHeadroomVersion = \"([0-9.]+)\"" _ "${version_header}")
project(Headroom VERSION ${CMAKE_MATCH_1} LANGUAGES CXX
  DESCRIPTION "A Ninja that does not run out of memory")

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" is_top_level)
option(HEADROOM_PROGRAM "Build the ninja program as well as the library" ${is_top_level})
option(HEADROOM_INSTALL "Generate the install and package rules" ${is_top_level})
option(HEADROOM_STATIC "Link ninja statically, so that it runs on any Linux system" OFF)
option(HEADROOM_LIBCGROUP "Use libcgroup, where it is installed, for --memory-isolate" ON)
option(HEADROOM_TESTS "Build the unit tests and the programs that tests use" OFF)
option(HEADROOM_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(HEADROOM_SANITIZE_THREADS "Build with ThreadSanitizer" OFF)
option(HEADROOM_FUZZ "Build the libFuzzer targets, with both sanitizers (needs Clang)" OFF)

if(is_top_level AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)  # With CMAKE_UNITY_BUILD, each module is one unit.
include(GNUInstallDirs)

find_package(Threads REQUIRED)
# A static glibc cannot look up users as libcgroup asks, and linking it in would bring the LGPL.
if(HEADROOM_LIBCGROUP AND NOT HEADROOM_STATIC)
  find_path(LIBCGROUP_INCLUDE_DIR libcgroup.h)
  find_library(LIBCGROUP_LIBRARY cgroup)
  if(LIBCGROUP_INCLUDE_DIR AND LIBCGROUP_LIBRARY)
    set(libcgroup ${LIBCGROUP_LIBRARY})
  endif()
endif()

if(HEADROOM_TESTS)
  find_package(GTest REQUIRED)
  find_package(rapidcheck REQUIRED)
  enable_testing()
  # Declared outside src/, whose sanitizers would distort their sizes.
  foreach(program hog torture)
    add_executable(${program} tests/support/${program}.cc)
    target_link_libraries(${program} PRIVATE Threads::Threads)
  endforeach()
endif()

set(headroom_headers
  ${PROJECT_SOURCE_DIR}/src/engine/headroom.h ${PROJECT_SOURCE_DIR}/src/engine/memory_events.h)
add_subdirectory(src)
if(HEADROOM_INSTALL)
  include(misc/install.cmake)
endif()
