cmake_minimum_required(VERSION 3.20)
project(Embed LANGUAGES CXX)

set(HEADROOM_SOURCE "" CACHE PATH "Headroom's source, to use instead of an installed copy")
if(HEADROOM_SOURCE)
  add_subdirectory(${HEADROOM_SOURCE} headroom)
else()
  find_package(Headroom 0.1 REQUIRED)
endif()

add_executable(embed main.cc)
target_link_libraries(embed PRIVATE Headroom::headroom)
