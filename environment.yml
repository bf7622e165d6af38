# conda env create -f environment.yml && conda activate vsmask && vsmask demo
name: vsmask
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pytorch-cpu
  - torchaudio
  - pip
  # pyproject.toml lists the rest. For PESQ, add `pip install pesq`, which needs a C compiler.
  - pip:
      - --editable .[study]
