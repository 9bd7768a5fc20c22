# Everything that builds braid, from conda-forge. It needs no root, and no header of the host. See docs/install.md.
name: braid
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Not cxx-compiler, whose activation sets CXXFLAGS of its own.
  - gxx=14
  - binutils
  - sysroot_linux-64=2.28  # on Arm: sysroot_linux-aarch64
  - cmake>=3.23
  - ninja
  - pkg-config
  - python=3.12
  - pip

  - cli11
  - fmt
  - libboost-devel
  - libcurl
  - libedit
  - libhwloc
  - libiconv
  - libjpeg-turbo
  - libpng
  - libutf8proc
  - libwebp-base
  - libxml2-devel  # pkg-config does not find hwloc without it
  - nlohmann_json
  - openssl
  - pcre2
  - simdjson
  - spdlog>=1.15  # older builds carry their own fmt, which clashes with the one above
  - xxhash
  - zlib

  - esbuild
  - markdownlint-cli=0.48  # for its markdown-it and KaTeX, which the page uses. The first has no package of its own.

  - gmock
  - gtest
variables:
  BRAID_SKIP_PACKAGES: "1"  # ./run leaves apt alone
