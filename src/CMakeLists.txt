if(HEADROOM_SANITIZE OR HEADROOM_FUZZ)
  # The vptr check opens a pipe, and so cries wolf in the tests that use up the descriptors.
  add_compile_options(-fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()
if(HEADROOM_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
if(CMAKE_UNITY_BUILD)
  # g++ takes the sources that a unit includes for headers, and objects to them as such.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endif()

# Declares the module in src/FOLDER. It can include the headers of the modules it USES and no
# others, because each module's include directory holds nothing but a link to that module.
# Its *_test.cc files form one test program, and each *_fuzz.cc is a program of its own.
function(headroom_module folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" USES)
  cmake_path(GET folder FILENAME name)
  cmake_path(GET folder PARENT_PATH parent)
  set(target headroom_${name})
  set(include_dir ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${include_dir}/${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${folder} ${include_dir}/${folder} SYMBOLIC)

  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  file(GLOB tests CONFIGURE_DEPENDS ${folder}/*_test.cc)
  file(GLOB fuzzers CONFIGURE_DEPENDS ${folder}/*_fuzz.cc)
  list(FILTER sources EXCLUDE REGEX "(_test|_fuzz|/main)\\.cc$")
  list(TRANSFORM arg_USES PREPEND headroom_)

  add_library(${target} STATIC EXCLUDE_FROM_ALL ${sources})
  target_include_directories(${target} PUBLIC ${include_dir})
  target_link_libraries(${target} PUBLIC ${arg_USES} Threads::Threads)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers)

  if(HEADROOM_TESTS AND tests)
    add_executable(${name}_test ${tests})
    target_link_libraries(${name}_test PRIVATE ${target} GTest::gmock_main)
    # Optimising GoogleTest's macros takes far longer than running them.
    target_compile_options(${name}_test PRIVATE -O0)
    target_compile_definitions(${name}_test PRIVATE HEADROOM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
    add_test(NAME ${name} COMMAND ${name}_test)
  endif()

  if(HEADROOM_FUZZ)
    foreach(source IN LISTS fuzzers)
      cmake_path(GET source STEM fuzzer)
      add_executable(${fuzzer} ${source})
      target_link_libraries(${fuzzer} PRIVATE ${target} -fsanitize=fuzzer)
    endforeach()
  endif()
endfunction()

# The installed headers, at the paths that other programs include them by.
set(public_dir ${PROJECT_BINARY_DIR}/include/public)
file(MAKE_DIRECTORY ${public_dir})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/engine ${public_dir}/engine SYMBOLIC)
add_library(headroom_engine INTERFACE)
target_include_directories(headroom_engine INTERFACE ${public_dir})

headroom_module(base)
headroom_module(platform USES base)
headroom_module(toolchain USES base)
headroom_module(governor USES platform toolchain engine)
headroom_module(simulator USES governor)
headroom_module(ninja/graph USES base)
headroom_module(ninja/parse USES graph platform)
headroom_module(ninja/store USES parse governor)
headroom_module(ninja/plan USES store)
headroom_module(ninja/build USES plan governor)
headroom_module(ninja/tools USES build)
headroom_module(cli USES tools)

# Each source in src/preload is a shared library of its own, and the platform carries their bytes.
file(GLOB preload_sources CONFIGURE_DEPENDS preload/*.cc)
file(GLOB preload_headers CONFIGURE_DEPENDS preload/*.h)
separate_arguments(preload_flags UNIX_COMMAND "${CMAKE_CXX_COMPILER_ARG1} ${CMAKE_CXX_FLAGS}")
if(CMAKE_CXX_COMPILER_TARGET AND CMAKE_CXX_COMPILE_OPTIONS_TARGET)
  list(APPEND preload_flags ${CMAKE_CXX_COMPILE_OPTIONS_TARGET}${CMAKE_CXX_COMPILER_TARGET})
endif()
if(CMAKE_SYSROOT)
  list(APPEND preload_flags --sysroot=${CMAKE_SYSROOT})
endif()
foreach(source IN LISTS preload_sources)
  cmake_path(GET source STEM name)
  set(packed ${CMAKE_CURRENT_BINARY_DIR}/preload_${name}.cc)
  add_custom_command(OUTPUT ${packed} DEPENDS ${source} ${preload_headers} preload/pack.sh VERBATIM
    COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/preload/pack.sh ${source} ${packed}
            ${CMAKE_CXX_COMPILER} ${preload_flags} -Wall -Wextra)
  target_sources(headroom_platform PRIVATE ${packed})
  set_source_files_properties(${packed} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endforeach()
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/preload ${PROJECT_BINARY_DIR}/include/platform/preload
  SYMBOLIC)

if(libcgroup)
  target_compile_definitions(headroom_platform PRIVATE HEADROOM_HAVE_LIBCGROUP)
  target_link_libraries(headroom_platform PRIVATE ${libcgroup})
endif()

# The library for other programs: one archive, and only its public headers within reach.
add_library(headroom STATIC)
add_library(Headroom::headroom ALIAS headroom)
foreach(module base platform toolchain governor graph parse store plan build)
  target_sources(headroom PRIVATE $<TARGET_OBJECTS:headroom_${module}>)
endforeach()
target_include_directories(headroom INTERFACE
  $<BUILD_INTERFACE:${public_dir}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/headroom>)
target_compile_features(headroom INTERFACE cxx_std_20)
target_link_libraries(headroom PRIVATE Threads::Threads ${libcgroup})
set_target_properties(headroom PROPERTIES LINKER_LANGUAGE CXX)

if(HEADROOM_PROGRAM)
  add_executable(ninja cli/main.cc)
  target_link_libraries(ninja PRIVATE headroom_cli)
  if(HEADROOM_STATIC)
    target_link_options(ninja PRIVATE -static)
  elseif(NOT HEADROOM_SANITIZE)
    # Loading the shared C++ library would take longer than a whole small build.
    target_link_options(ninja PRIVATE -static-libstdc++ -static-libgcc)
  endif()
  target_link_options(ninja PRIVATE LINKER:--gc-sections)
  set_target_properties(ninja PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()

if(HEADROOM_TESTS)
  target_link_libraries(simulator_test PRIVATE rapidcheck)
  add_executable(simulate ${PROJECT_SOURCE_DIR}/misc/bench/simulate.cc)
  target_link_libraries(simulate PRIVATE headroom_simulator)
  set_target_properties(simulate PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
