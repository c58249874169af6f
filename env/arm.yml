# What .ci/arm builds against. These are Arm's own packages, so nothing in them is run here.
channels: [conda-forge, nodefaults]
dependencies:
  - libhwy=1.3.0
  - fmt=12
  - nlohmann_json=3.12.0
  - sysroot_linux-aarch64
  - libstdcxx-devel_linux-aarch64
  - libgcc-devel_linux-aarch64
