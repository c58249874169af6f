# What the tests of --device vulkan run on: Mesa's software driver, under Khronos's validation.
channels: [conda-forge, nodefaults]
dependencies:
  - libvulkan-loader=1.4
  - mesa-lavapipe=26.2
  - vulkan-validation-layers=1.4
