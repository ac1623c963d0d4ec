# The paper's first baseline: pretraining without SSIM.
extends: paper
pretraining:
  loss: mse
