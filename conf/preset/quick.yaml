defaults:
  - /model@lightgbm: lightgbm
  - /model@linear: linear
