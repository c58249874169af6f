# What fetches the weights that are built into gloam. weights.txt lists them.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pip
