# What ./run needs: the compiler and the libraries that gloam links.
channels: [conda-forge, nodefaults]
dependencies:
  - clangxx=22.1.0
  - lld=22.1
  - cmake=4.4
  - ninja=1.13
  - ccache=4
  - pkg-config
  - libhwy=1.4.0
  - ffmpeg=9.0.2=lgpl*
  - libcurl=8
  - openssl=3
  - zlib=1.3
  - nlohmann_json=3.12.0
  - pcre2=10.47
  - libutf8proc=2.11
  - icu=78
  - libedit=3.1
  - cmark-gfm=0.29
  - cli11=2.7
  - fmt=12
  - onnxruntime-cpp=1.24.2=*cpu
  - libonnx=1.22.0
  - libprotobuf=7.35
  - yaml-cpp=0.8
  - libzip=1
  - cpp-httplib=0.43
  - vulkan-memory-allocator=3.3
  - shaderc
  # Small, and they must match the compiler: the C++ tests and their sanitizers.
  - gtest=1.18
  - compiler-rt=22.1.0
