# Only the file of an instruction set gets that set's flags, so the program starts on any processor.
target_compile_options(braid_kernels PRIVATE -O3)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  set_source_files_properties(src/kernels/sets/avx2.cpp PROPERTIES COMPILE_OPTIONS "${avx2}")
  set_source_files_properties(src/kernels/sets/avx512_vnni.cpp PROPERTIES COMPILE_OPTIONS "${avx512}")
endif()
