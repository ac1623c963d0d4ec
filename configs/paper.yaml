# Kumar, Guha Roy et al. (DLMIA 2018). Patience and the most epochs are our choices.
extends: null
network:
  kind: paper
pretraining:
  loss: mse_ssim
  learning_rate: 1.0e-4
  batch_size: 10
  max_epochs: 40
  patience: 5
finetuning:
  compression_rate: 1.0e-5
  classification_rate: 1.0e-4
  weight_decay: 1.0e-5
  batch_size: 10
  max_epochs: 100
  patience: 15
