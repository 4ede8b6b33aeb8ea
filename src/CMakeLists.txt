# Declares the module in src/NAME. It can include the headers of the modules it USES and no
# others, because each module's include directory holds nothing but a link to that module.
# Files named *_test.cc form its test program; *_fuzz.cc and main.cc are built elsewhere.
function(headroom_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" USES)
  set(target headroom_${name})
  set(include_dir ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${include_dir})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${name} ${include_dir}/${name} SYMBOLIC)

  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cc)
  file(GLOB tests CONFIGURE_DEPENDS ${name}/*_test.cc)
  list(FILTER sources EXCLUDE REGEX "(_test|_fuzz|/main)\\.cc$")
  list(TRANSFORM arg_USES PREPEND headroom_)

  add_library(${target} STATIC ${sources} base/version.cc)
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
endfunction()

headroom_module(base)
headroom_module(os USES base)
headroom_module(graph USES base)
headroom_module(parse USES graph os)
headroom_module(policy USES base)
headroom_module(store USES parse)
headroom_module(plan USES store)
headroom_module(memory USES os)
headroom_module(engine USES plan policy memory)
headroom_module(tools USES engine)
headroom_module(cli USES tools)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/cli/main.cc)
add_executable(ninja cli/main.cc)
target_link_libraries(ninja PRIVATE headroom_cli)
# Loading the shared C++ library would take longer than a whole small build.
target_link_options(ninja PRIVATE -static-libstdc++ -static-libgcc)
set_target_properties(ninja PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
