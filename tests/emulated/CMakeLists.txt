# The kernels and their tests alone, for tools/test_emulated. It needs no library built for the target.
cmake_minimum_required(VERSION 3.22)
project(braid_emulated LANGUAGES CXX)
enable_testing()

get_filename_component(root ../.. ABSOLUTE)
set(googletest /usr/src/googletest/googletest)
include(${root}/cmake/Flags.cmake)
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ${root}/src/kernels/*.cpp)
file(GLOB tests CONFIGURE_DEPENDS ${root}/tests/kernels/*.cpp)
set(rest ${tests} ${root}/src/base/error.cpp ${root}/src/base/log.cpp ${root}/src/base/utf8.cpp
         ${googletest}/src/gtest-all.cc ${googletest}/src/gtest_main.cc)
set_source_files_properties(${rest} PROPERTIES COMPILE_OPTIONS -O0)

add_executable(kernel_tests ${kernels} ${rest})
target_include_directories(kernel_tests PRIVATE ${root}/include ${root}/src ${root}/tests ${googletest} ${googletest}/include)
target_compile_definitions(kernel_tests PRIVATE FMT_HEADER_ONLY SPDLOG_FMT_EXTERNAL)

if(CMAKE_CROSSCOMPILING)
  set(set_name arm_dotprod)
  target_compile_options(kernel_tests PRIVATE -idirafter /usr/include)
  target_link_options(kernel_tests PRIVATE -static)
  set(flags -march=armv8.2-a+dotprod -O3)
else()
  set(set_name avx512_vnni)
  target_compile_definitions(kernel_tests PRIVATE BRAID_SIMDE)
  set(flags -mavx2 -mfma -mf16c -O1 -Wno-psabi -include ${CMAKE_CURRENT_SOURCE_DIR}/simde_avx512.h)
  list(FILTER kernels INCLUDE REGEX "/sets/avx(2|_vnni)")
  set_source_files_properties(${kernels} PROPERTIES HEADER_FILE_ONLY ON)
endif()
set_source_files_properties(${root}/src/kernels/sets/${set_name}.cpp PROPERTIES COMPILE_OPTIONS "${flags}")

add_test(NAME ${set_name} COMMAND kernel_tests --gtest_filter=*/${set_name})
set_tests_properties(${set_name} PROPERTIES FAIL_REGULAR_EXPRESSION " 0 tests")
