# From the top of a clone: conda env create -f environment.yml
name: rlnb
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14  # as far as pygame has wheels
  - anywidget>=0.9,<1
  - beautifulsoup4>=4.12,<5
  - cloudpickle>=3,<4
  - comm>=0.1.3,<1
  - gymnasium>=1.1,<2
  - ipywidgets>=7.7,<9
  - jupyterlab>=4.2,<5
  - llvmlite>=0.44,<1
  - matplotlib-base>=3.9,<4
  - numba>=0.61,<1
  - numpy>=2.0,<3
  - onnx>=1.17,<2
  - onnxruntime>=1.20,<2
  - onnxscript>=0.3,<1
  - pandas>=2.2,<4
  - pillow>=10.4
  - psutil>=5.9
  - pytorch-cpu>=2.8,<3
  - pyyaml>=6,<7
  - scipy>=1.13,<2
  - tensorboard>=2.18,<3
  - threadpoolctl>=3.5,<4
  - tqdm>=4.66,<5
  - pip
  - pip:
      # This also fetches pygame or pygame-ce, whichever this version of Gymnasium draws with.
      - --editable .
