# What .ci/arm builds against. These packages are for Arm, so their code runs only under qemu.
channels: [conda-forge, nodefaults]
dependencies:
  - libhwy=1.3.0
  - fmt=12
  - nlohmann_json=3.12.0
  - sysroot_linux-aarch64
  - libstdcxx-devel_linux-aarch64
  - libgcc-devel_linux-aarch64
