# What ./run install and ./run dist add.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - patchelf
  - pigz
  - python-build
  - scikit-build-core
  - nanobind=2
