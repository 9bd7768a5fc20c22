# braid_fuzz_target(NAME USES layers... MAX_BYTES size [SEEDS patterns...])
# Makes NAME.cpp the program fuzz_NAME, which tools/fuzz runs. It starts from the files in inputs/NAME, where those named
# fault-* once showed a fault, and from those that match SEEDS, from the project's root. A test replays them all.
# NAME.dict, if there is one, has words for libFuzzer to insert.
function(braid_fuzz_target name)
  cmake_parse_arguments(ARG "" "MAX_BYTES" "USES;SEEDS" ${ARGN})
  set(target fuzz_${name})
  if(BRAID_BUILD_FUZZERS)
    add_executable(${target} ${name}.cpp)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
    # As the precompiled header is compiled.
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
    target_compile_options(${target} PRIVATE -fPIC)
  else()
    add_library(${target} OBJECT EXCLUDE_FROM_ALL ${name}.cpp)  # gives clang-tidy its command
  endif()
  list(TRANSFORM ARG_USES REPLACE "/" "_")
  list(TRANSFORM ARG_USES PREPEND braid_)
  target_link_libraries(${target} PRIVATE ${ARG_USES})
  target_precompile_headers(${target} REUSE_FROM braid_headers)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(${target} PRIVATE BRAID_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
  if(NOT BRAID_BUILD_FUZZERS)
    return()
  endif()

  list(TRANSFORM ARG_SEEDS PREPEND ${PROJECT_SOURCE_DIR}/)
  file(GLOB inputs CONFIGURE_DEPENDS LIST_DIRECTORIES false inputs/${name}/* ${ARG_SEEDS})
  if(NOT inputs)
    message(FATAL_ERROR "the fuzz target ${name} has no inputs to start from")
  endif()
  add_dependencies(test_programs ${target})
  add_test(NAME Fuzz.${name} COMMAND ${target} ${inputs})
  set_tests_properties(Fuzz.${name} PROPERTIES TIMEOUT 600)

  file(GLOB dictionary CONFIGURE_DEPENDS ${name}.dict)
  list(TRANSFORM dictionary PREPEND -dict=)
  list(JOIN inputs "," inputs)
  # Left to itself, libFuzzer keeps the inputs of a slow target short.
  string(JOIN "\n" flags -max_len=${ARG_MAX_BYTES} -len_control=0 -entropic_scale_per_exec_time=1
         -seed_inputs=${inputs} ${dictionary})
  file(GENERATE OUTPUT ${target}.flags CONTENT "${flags}\n")
endfunction()

braid_fuzz_target(grammars USES grammar MAX_BYTES 1024)
braid_fuzz_target(jinja USES text MAX_BYTES 4096 SEEDS tools/templates/*.jinja)
braid_fuzz_target(replies USES text MAX_BYTES 1024)
braid_fuzz_target(requests USES api MAX_BYTES 4096)

braid_fuzz_target(binary_files USES load MAX_BYTES 4096 SEEDS tests/fixtures/images/*.*[gp] tests/fixtures/gguf/qwen-vision.mmproj.gguf)
braid_fuzz_target(tables USES batch MAX_BYTES 1024)
braid_fuzz_target(tokenizers USES text checkpoint MAX_BYTES 2048)
