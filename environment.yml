# What building stepscope needs, with no root:
#   conda env create -f environment.yml && conda activate stepscope && pip install .
name: stepscope
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cmake >=3.21
  - isa-l
  - jansson
  - libevent
  - libsqlite[build_number='>=100'] # the builds without ICU, which is ten times the size of all the rest
  - ninja
  - nodejs >=18
  - pip
  - pkg-config
  - python >=3.9
  - xxhash
  - yaml
  - zstd
