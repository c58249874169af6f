# Vulkan's headers. In the build environment, FFmpeg would tie them to the exact version of its own loader.
channels: [conda-forge, nodefaults]
dependencies:
  - libvulkan-headers=1.4
